"""The parts of `orq eval`: tasks, set-ups, the judge, runs, statistics and the report."""
