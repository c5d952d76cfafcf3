"""Listening, on loopback alone."""

import asyncio
import os
import socket

from hypercorn.asyncio import serve as hypercorn
from hypercorn.config import Config
from starlette.applications import Starlette

from marvin_watch.base.errors import MarvinError

ADDRESS = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = f"Port {port} cannot be opened: {os.strerror(error.errno or 0)}."
        raise MarvinError(cause, "Choose another with --port; 0 takes any free one.") from None


def serve(app: Starlette, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM. There is no access log: the first address holds the token."""
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel, config.include_server_header, config.graceful_timeout = "WARNING", False, 1
    asyncio.run(hypercorn(app, config))  # type: ignore[arg-type]
