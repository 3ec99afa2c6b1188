"""A booking is a pair: its start and its end."""


def merge(bookings):
    bookings.sort()
    merged = []
    for start, end in bookings:
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
        else:
            merged.append((start, end))
    return merged
