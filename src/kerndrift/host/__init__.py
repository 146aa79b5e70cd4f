"""This machine: paths, locks, the cache and progress on the terminal."""
