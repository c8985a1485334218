"""The one error that users see."""


class CamosegError(Exception):
    """Something the user can put right. The message gives the file, the cause and the remedy."""
