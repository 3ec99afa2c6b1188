"""Commands as processes that outlive the daemon."""
