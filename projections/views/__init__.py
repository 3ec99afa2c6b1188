"""A session as people and other agents read it."""
