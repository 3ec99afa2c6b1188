"""Outside programs in an eval, on the terms of orq's own agents."""
