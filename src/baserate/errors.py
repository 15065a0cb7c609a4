"""The error that is the user's to fix."""


class BaserateError(Exception):
    """Bad input, configuration or state. The message names the cause; no traceback is shown."""
