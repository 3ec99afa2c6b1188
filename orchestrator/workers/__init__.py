"""Colleagues on other machines. Nothing here is imported until an agent is remote."""
