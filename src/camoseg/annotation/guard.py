"""Answer only the person who was given the address, and only from the page itself."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 100_000_000

# Any port is allowed, since the near end of an SSH tunnel may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """The host is checked against DNS rebinding, and the origin against other sites' scripts."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        host, given = headers.get("host", ""), scope["path"].removeprefix("/").partition("/")[0]
        if not _LOOPBACK.fullmatch(host):
            return PlainTextResponse("Open this page at 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not secrets.compare_digest(ascii(given), ascii(self._secret)):
            return PlainTextResponse("Open the whole address that camoseg annotate printed.", 403)
        if (
            "transfer-encoding" in headers
            or int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES
        ):
            return PlainTextResponse(
                f"Send at most {MAX_REQUEST_BYTES:,} bytes, with a length.", 413
            )
        return None
