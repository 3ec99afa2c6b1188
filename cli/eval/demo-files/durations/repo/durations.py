"""Durations as people type them."""


def parse(text):
    raise NotImplementedError
