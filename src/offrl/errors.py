"""The errors that users see. Each message names the cause and the cure."""


class OffrlError(Exception):
    """Base of every error that offrl raises on purpose."""


class InputError(OffrlError, ValueError):
    """A file, setting or environment cannot be used as given. The command line exits with 2."""


class RunError(OffrlError, RuntimeError):
    """A run started and could not go on. The command line exits with 1."""
