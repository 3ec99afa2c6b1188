"""Events as the page shows them. All of it is pure."""
