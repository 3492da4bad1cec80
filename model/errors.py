"""The error that blames the input, not the program."""


class InputError(Exception):
    """Something the user can put right: exit status 2 in the command, 4xx over HTTP."""
