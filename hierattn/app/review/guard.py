"""Lets in only the person who started `review`."""

import re
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse

#: Any port will do, so that a forwarded one works. Another name would mean that a web site has pointed its own here.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
MAX_BODY_BYTES = 200_000


class Guard:
    def __init__(self, app: Callable[..., Awaitable[None]], token: str) -> None:
        self.app, self.token = app, token

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        host, length = request.headers.get("host", ""), request.headers.get("content-length", "")
        if not OWN_HOST.fullmatch(host):
            return 403, "review answers only at localhost"
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "review answers only its own page"
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self.token.encode()):
            return 403, "open the address that hierattn review printed when it last started"
        if request.method == "POST" and not (length.isdecimal() and int(length) <= MAX_BODY_BYTES):
            return 413, f"a request must state its length, which is at most {MAX_BODY_BYTES:,} bytes"
        return None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(Request(scope))):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        elif scope["type"] != "websocket":
            await self.app(scope, receive, send)
