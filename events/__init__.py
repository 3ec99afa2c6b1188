"""What can happen (`kinds`, `values`), and the log that keeps it (`log`)."""
