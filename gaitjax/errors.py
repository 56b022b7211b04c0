"""The one exception that the command line prints without a traceback."""


class InputError(ValueError):
    """Something the user can put right. The message names the file, key or value, and the remedy."""
