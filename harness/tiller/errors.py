"""Errors whose message is written for the user: the cause, then the cure."""


class TillerError(Exception):
    """The work could not be done."""


class UsageError(TillerError):
    """A wrong call or bad settings."""


class StoreError(TillerError):
    """The data folder cannot be read or written."""


class NetworkError(TillerError):
    """A request or a download failed. `cause` and `cure` can be put into a longer message."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause[0].upper()}{cause[1:]}. {cure}.")
        self.cause, self.cure = cause, cure


class TaskBusy(TillerError):
    """A turn is running, in this process or another."""
