"""Splitting a gap among the known causes of slowdown."""
