"""What a shell line says, needs and runs with."""
