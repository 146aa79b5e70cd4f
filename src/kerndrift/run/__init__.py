"""From a plan to a run: resolve its names, boot in rounds, and keep the records."""
