"""The `nightcrew` command."""
