"""The local server. It listens on loopback only, under a secret path."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from camoseg.annotation.annotator import Annotator
from camoseg.annotation.guard import Guard
from camoseg.annotation.routes import routes
from camoseg.errors import CamosegError

USUAL_PORT = 8737  # a browser keeps unsent work by port, so a restart should use the same port

_HOST = "127.0.0.1"
_CLOSING_SECONDS = 5


def listen(port: int | None) -> socket.socket:
    """Listen on `port`, where 0 is any free port. None is the usual port, or another if taken."""
    if port is None:
        with suppress(CamosegError):
            return listen(USUAL_PORT)
    try:
        listener = socket.create_server((_HOST, port or 0))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise CamosegError(f"Port {port} cannot be used ({cause}). Give another --port.") from None
    # asyncio does not set this for a socket from `create_server`, and replies would lag by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(annotator: Annotator, listener: socket.socket) -> Iterator[str]:
    """Serve the page from a thread until the block ends, and give the page's address."""
    secret = secrets.token_urlsafe(24)
    app = Guard(Starlette(routes=[Mount(f"/{secret}", routes=routes(annotator))]), secret)
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    address = f"http://{_HOST}:{listener.getsockname()[1]}/{secret}/"
    thread.start()
    try:
        yield address
    finally:
        server.should_exit = True
        thread.join()
