"""Serves the page and a release and talks to the page, on loopback and under a secret path."""

import logging
import queue
import secrets
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any

from websockets import Headers, Request, Response
from websockets.sync import server
from websockets.sync.server import ServerConnection

LOOPBACK = "127.0.0.1"
SOCKET = "socket"
"""The name under which a page opens its WebSocket."""
# Messages hold whole tensors, and a page that is busy answers no ping.
SOCKET_SETTINGS: dict[str, Any] = {
    "compression": None,
    "max_size": None,
    "ping_interval": None,
    "open_timeout": None,
}

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}
# A browser opens connections that it never uses, and the library logs each as an error.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class Server:
    def __init__(self, files: dict[str, Path]) -> None:
        self._root = f"/{secrets.token_urlsafe()}/"
        self._files = files
        self._offered: dict[str, Path] = {}
        self.sockets: queue.Queue[ServerConnection] = queue.Queue()
        """One for each time that the page has loaded."""
        self._listener = listen(self._answer, self._hold)
        self.address = f"{address_of(self._listener)}{self._root}"

    def offer(self, file: Path) -> str:
        """The URL by which the page can fetch a file."""
        name = secrets.token_urlsafe()
        self._offered[name] = file
        return f"./{name}"

    def withdraw_offers(self) -> None:
        self._offered.clear()

    def close(self) -> None:
        self._listener.shutdown()

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        name = request.path.removeprefix(self._root)
        if name in self._files:
            return found(self._files[name].read_bytes(), name, caching="max-age=86400, immutable")
        if name in self._offered:
            return found(self._offered[name].read_bytes())
        return None if name == SOCKET else not_found(connection)

    def _hold(self, socket: ServerConnection) -> None:
        self.sockets.put(socket)
        wait_until_closed(socket)


def listen(
    answer: Callable[[ServerConnection, Request], Response | None], talk: Callable[[ServerConnection], None]
) -> server.Server:
    """A request that gets no answer becomes a WebSocket, for `talk` to serve."""
    listener = server.serve(talk, LOOPBACK, 0, process_request=answer, logger=_SILENT, **SOCKET_SETTINGS)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    return listener


def wait_until_closed(socket: ServerConnection) -> None:
    """The library closes a socket when its handler returns, so a handler that hands it on has to wait."""
    socket.recv_events_thread.join()


def address_of(listener: server.Server) -> str:
    return f"{LOOPBACK}:{listener.socket.getsockname()[1]}"


def found(body: bytes, name: str = "", caching: str = "no-store") -> Response:
    headers = {
        "Content-Type": _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream"),
        "Content-Length": str(len(body)),
        "Cache-Control": caching,
        "Connection": "close",
    }
    return Response(HTTPStatus.OK, "OK", Headers(headers), body)


def not_found(connection: ServerConnection) -> Response:
    return connection.respond(HTTPStatus.NOT_FOUND, "")
