"""What a target runs: the binary and its job, apps' programs and users' commands."""
