"""What goes wrong between a client and its server."""

from lmfe_heal.errors import Error


class ServerError(Error):
    """A server can't be reached, fails, or lacks the plug-in. `status` is the HTTP status, if it gave one."""

    def __init__(self, reason: str, *, url: str, status: int | None = None) -> None:
        super().__init__(f"the server at {url} {reason}")
        self.url = url
        self.status = status


class PassingError(ServerError):
    """Another try may go well."""

    pause = 0.0
    """How many seconds the server asked us to wait."""
