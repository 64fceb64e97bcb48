"""One function for each subcommand. Its parameters are its flags, and its docstring its help."""
