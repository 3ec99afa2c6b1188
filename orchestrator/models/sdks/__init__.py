"""The makers' SDKs. Each is slow to import, so it is loaded only once its protocol is used."""
