"""The daemon: pure rules, and the engine that runs the effects which they make due."""
