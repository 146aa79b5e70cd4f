"""Running every night, unattended."""
