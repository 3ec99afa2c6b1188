"""Looking after the state folder: what sessions leave behind, and backups."""
