"""Closes connections that never finish their headers, for which uvicorn has no limit of its own."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10


class ImpatientProtocol(H11Protocol):
    """A connection is closed once it has gone for `HEADER_SECONDS`, or at most twice that, without a request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def _watch(self) -> None:
        # uvicorn makes a new `cycle` for each request, once its headers have arrived.
        is_idle = self.cycle is None or self.cycle.response_complete
        self._timer = self.loop.call_later(HEADER_SECONDS, self._check, is_idle, self.cycle)

    def _check(self, was_idle: bool, earlier: Any) -> None:
        if was_idle and self.cycle is earlier:
            self.transport.close()
        else:
            self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)
