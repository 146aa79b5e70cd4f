"""The known causes of slowdown, and which of them a kernel has."""
