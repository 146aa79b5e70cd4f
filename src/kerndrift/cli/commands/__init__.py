"""A command is a module here. Its docstring is its help, and it has `add_arguments` and `main`."""
