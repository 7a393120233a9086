"""Roles and skills: Claude Code's files for them, put to use with any vendor's CLI."""
