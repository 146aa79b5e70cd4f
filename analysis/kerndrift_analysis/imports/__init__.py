"""Making runs of what other programs measured."""
