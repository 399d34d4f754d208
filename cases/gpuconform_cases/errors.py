"""The error for a case that cannot be used."""


class BadCase(ValueError):
    """A bad case id or case folder. The message is one line, for the user."""
