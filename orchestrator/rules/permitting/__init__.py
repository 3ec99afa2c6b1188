"""Whether a call may run: the verdict, the question, and what follows from its answer."""
