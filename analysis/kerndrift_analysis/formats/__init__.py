"""Every stored record, the metrics in them, and reading both."""
