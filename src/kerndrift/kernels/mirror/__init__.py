"""Reading a Debian mirror, with its signatures checked."""
