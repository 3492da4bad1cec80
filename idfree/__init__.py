"""The `idfree` command."""
