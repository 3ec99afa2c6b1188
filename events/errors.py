"""The line between a failure that someone can act on and a bug."""


class Expected(Exception):
    """Its message is fit to show as it is, to the user or to a model."""

    step = "function"  # of a tool call's pipeline, when it happens in one
