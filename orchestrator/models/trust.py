"""The certificates that a sender trusts, for a model's server or any other."""

import ssl

import httpx2


def trusted(file: str | None, folder: str | None) -> ssl.SSLContext:
    """From its SSL_CERT_FILE and SSL_CERT_DIR. Reads files: call it in a thread."""
    if not (file or folder):
        return httpx2.create_ssl_context(trust_env=False)
    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise ValueError(f"SSL_CERT_FILE, {file}, holds no certificate ({error})") from error
