"""nightcrew."""
