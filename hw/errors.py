"""The one exception that commands show as a message instead of a traceback."""


class NacreError(Exception):
    """A fault that the user can mend; the text names the cause and, if known, the next step."""
