"""Running one vendor's CLI with nobody watching, and reading how the run ended."""
