"""Keeping secrets out of what is pushed and what is logged.

docs/reference/secrets.md says what is caught, and what is not.
"""
