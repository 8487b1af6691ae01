"""The one kind of error that commands report without a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message gives the cause and the remedy."""
