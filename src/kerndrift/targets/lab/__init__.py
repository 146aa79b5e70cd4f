"""Booting kernels on a lab machine through SSH, and leaving it as it was."""
