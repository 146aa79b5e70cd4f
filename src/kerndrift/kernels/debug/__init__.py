"""A kernel's debug information and its source, for a listing by line."""
