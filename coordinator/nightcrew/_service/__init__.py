"""The coordinator: the shell that feeds the core and commits what it decides."""
