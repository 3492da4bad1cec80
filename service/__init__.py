"""The HTTP service and the store behind it."""
