"""The demo, and the scripted model behind it."""
