"""The work behind the commands that are neither a run nor a search."""
