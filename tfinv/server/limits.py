"""What the server refuses, and how it says so."""

from dataclasses import dataclass

from tfinv.errors import whole_number

MOST_JSON_DEPTH = 16
MOST_PIXELS_A_REQUEST = 64_000_000
SECONDS_TO_SEND_A_BODY = 60


class RefusedError(Exception):
    """A request that is answered with `{"error": message}` and this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def bad_request(message: str) -> RefusedError:
    return RefusedError(400, message)


@dataclass(frozen=True)
class Limits:
    """The limits that `tfinv serve` has options for; its help explains each."""

    max_body: int = 32
    max_batch: int = 256
    max_queue: int = 128
    versions: int = 3

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            whole_number("--" + name.replace("_", "-"), value, 1, 65_536)
