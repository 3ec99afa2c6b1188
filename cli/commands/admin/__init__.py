"""Commands that set orq up and look after it."""
