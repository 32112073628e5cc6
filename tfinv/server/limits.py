"""What the server refuses, and how it says so."""

from typing import Annotated, TypeAlias

from tfinv.options import Options, between, option

MIB = 2**20
MOST_JSON_DEPTH = 16
MOST_JSON_ITEMS = 250_000
MOST_PIXELS_A_REQUEST = 64_000_000
SECONDS_TO_SEND_A_BODY = 60
SECONDS_TO_SEND_HEADERS = 10


class RefusedError(Exception):
    """A request that is answered with `{"error": message}` and this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def bad_request(message: str) -> RefusedError:
    return RefusedError(400, message)


_Limit: TypeAlias = Annotated[int, between(1, 65_536)]


class ServerLimits(Options):
    max_body: _Limit = option(32, "Size of a request.", "MIB")
    max_batch: _Limit = option(256, "Images in a request, and in a batch.", "N")
    max_queue: _Limit = option(128, "Requests in flight.", "N")
    max_in_flight: _Limit = option(256, "Size of all requests in flight.", "MIB")
    versions: _Limit = option(3, "Newest versions of a model to load.", "N")
