"""The commands of `orq`."""
