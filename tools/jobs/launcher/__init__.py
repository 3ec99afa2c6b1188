"""The processes that run commands, detached from the daemon.

They run under `python -I -S`, so they use only the standard library, and little of it.
"""
