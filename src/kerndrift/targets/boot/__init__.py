"""Following one boot's process, on any target."""
