"""Receives a request's body, within the limits on its size and time."""

import asyncio
import contextlib
import zlib

from starlette.requests import ClientDisconnect, Request

from tfinv.server.admission import Place
from tfinv.server.limits import MIB, SECONDS_TO_SEND_A_BODY, RefusedError, ServerLimits, bad_request

_GZIP_ONLY = 16 + zlib.MAX_WBITS


class Body:
    def __init__(self, request: Request, limits: ServerLimits) -> None:
        self._headers = request.headers
        self._chunks = request.stream()
        self._most_mib = limits.max_body
        self._declared_size = int(self._headers.get("content-length", 0))
        self._is_coming = self._headers.get("expect", "").lower() != "100-continue"

    async def read(self, place: Place) -> bytes | bytearray:
        encoding = self._headers.get("content-encoding", "").strip().lower()
        if encoding not in ("", "identity", "gzip", "x-gzip"):
            raise RefusedError(415, "The only Content-Encoding that the server reads is gzip.")
        self._require_fit(self._declared_size)
        place.hold(self._declared_size)
        body = bytearray()
        self._is_coming = True
        try:
            async with asyncio.timeout(SECONDS_TO_SEND_A_BODY):
                async for chunk in self._chunks:
                    body += chunk
                    self._require_fit(len(body))
                    place.hold(max(len(body), self._declared_size))
        except (TimeoutError, ClientDisconnect) as error:
            problem = f"The body did not arrive within {SECONDS_TO_SEND_A_BODY} seconds."
            raise RefusedError(408, problem) from error
        if "gzip" not in encoding:
            return body
        inflated = await place.work(lambda: self._inflated(body), may_be_slow=True)
        place.hold(len(inflated))
        return inflated

    async def discard(self) -> None:
        """Lets a refused body arrive, or its sender might see a broken pipe and not the reason."""
        if not self._is_coming or self._declared_size > self._most_mib * MIB:
            return
        with contextlib.suppress(TimeoutError, ClientDisconnect):
            async with asyncio.timeout(SECONDS_TO_SEND_A_BODY):
                async for _ in self._chunks:
                    pass

    def _inflated(self, body: bytearray) -> bytes:
        inflater = zlib.decompressobj(_GZIP_ONLY)
        try:
            inflated = inflater.decompress(body, self._most_mib * MIB + 1)
        except zlib.error as error:
            raise bad_request(f"The body is not gzip, as its header says ({error}).") from error
        self._require_fit(len(inflated))
        if not inflater.eof or inflater.unused_data:
            raise bad_request("The body is not one whole gzip stream. Compress it in one piece.")
        return inflated

    def _require_fit(self, size: int) -> None:
        if size > self._most_mib * MIB:
            self._is_coming = False  # there may be no end to it
            raise RefusedError(
                413,
                f"The body is over the limit of {self._most_mib} MiB. Send fewer images "
                "at once, or send them encoded to the signature serve_bytes.",
            )
