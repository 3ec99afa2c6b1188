"""The folds: what each event does to its session."""
