"""A small synthetic shop, written as the files that a real one would export."""
