"""Everything that the rules make due and that touches the world. Each ends in a command."""
