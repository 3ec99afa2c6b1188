"""Reviewing, undoing, landing and forking what agents did."""
