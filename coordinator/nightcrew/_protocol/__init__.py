"""The wire and the stored format."""
