"""The one process that runs the encoders, and the workers' way to it."""
