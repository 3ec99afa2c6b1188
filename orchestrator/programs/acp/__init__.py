"""Programs that orq starts, and drives over the Agent Client Protocol."""
