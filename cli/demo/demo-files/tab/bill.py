"""Who pays what."""


def with_tip(cents, percent):
    return cents + (cents * percent + 50) // 100


def shares(cents, people):
    return [cents // people] * people
