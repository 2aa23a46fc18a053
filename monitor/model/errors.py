"""Errors that are shown to the user as one message, without a traceback."""


class InputError(ValueError):
    """Bad usage, configuration or input: exit status 2. The message says where, what and what to do."""


class RunError(RuntimeError):
    """Good input, but the job could not be done: exit status 1."""
