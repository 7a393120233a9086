"""The ways in. Use them through the `nightcrew` command: nothing here is a public Python interface."""

__all__: list[str] = []
