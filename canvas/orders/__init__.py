"""What a typed or spoken order means."""
