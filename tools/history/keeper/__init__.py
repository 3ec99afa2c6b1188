"""The keeper: a process that keeps files before they can be lost, and says what changed.

It outlives the daemon, starts no git process, and imports little, so that it starts quickly.
"""
