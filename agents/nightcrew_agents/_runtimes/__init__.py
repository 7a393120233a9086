"""All that is particular to one vendor."""
