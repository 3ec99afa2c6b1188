"""Pure folds of the log: no I/O, clock or randomness. A fold never refuses an event."""
