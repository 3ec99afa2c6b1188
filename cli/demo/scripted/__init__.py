"""The scripted model: a Messages API server on loopback whose replies are written beforehand."""
