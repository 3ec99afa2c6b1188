"""The scripted model: a model server on loopback, whose replies are written beforehand."""
