"""Lets in only the person who started `review`."""

import re
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse

#: Any port will do, so that a forwarded one works. Another name would mean that a web site has pointed its own here.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
MAX_BODY_BYTES = 200_000
OLD_ADDRESS = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><title>This address does not work</title>
<main style="font-family: system-ui; max-width: 36rem; margin: 4rem auto; padding: 1rem">
<h1>This address does not work</h1><p>The reason: {}.</p><p>Your captions are safe in their folder.</p></main>"""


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
            return 403, "review has a new address each time that it starts; open the one that it printed last"
        if request.method == "POST" and not (length.isdecimal() and int(length) <= MAX_BODY_BYTES):
            return 413, f"a request must state its length, which is at most {MAX_BODY_BYTES:,} bytes"
        return None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(Request(scope))):
            status, reason = refusal
            page = HTMLResponse(OLD_ADDRESS.format(reason), status)
            await (page if scope["path"] == "/" else JSONResponse({"detail": reason}, status))(scope, receive, send)
        elif scope["type"] != "websocket":
            await self.app(scope, receive, send)
