"""Splits a list into pages, numbered from 1."""


def page_count(items, size):
    return (len(items) + size - 1) // size


def page(items, size, number):
    if not 1 <= number <= page_count(items, size):
        raise IndexError(f"there is no page {number}")
    return items[(number - 1) * size : number * size]
