"""Why a call fails."""


class IdmintError(Exception):
    """A call failed. Act on `code`, which is one of the HTTP API's, such as `unknown_tag`."""

    def __init__(self, code: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(code, detail, retry_after)
        self.code: str = code
        self.detail: str = detail
        self.retry_after: float | None = retry_after
        """The seconds for which every node has asked to be left alone, if they all have."""

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


class RefusedError(IdmintError):
    """The call is wrong, or the tag gives no more IDs. The same call would fail again."""


class UnavailableError(IdmintError):
    """No node gave an answer in time. The same call may succeed later."""


class ClosedError(IdmintError):
    """The client has been closed. The code is `closed`."""


def closed() -> ClosedError:
    return ClosedError("closed", "the client is closed")


def forked() -> UnavailableError:
    return UnavailableError("store_unavailable", "the process forked during this call")


def bad_request(detail: str) -> RefusedError:
    return RefusedError("bad_request", detail)
