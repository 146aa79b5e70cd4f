"""In which functions and costly events a difference lies."""
