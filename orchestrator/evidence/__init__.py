"""What the log can show of finished work: `orq land`, `orq why` and `orq bisect`."""
