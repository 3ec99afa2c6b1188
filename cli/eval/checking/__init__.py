"""Running a task's check on an agent's work, and judging what it says."""
