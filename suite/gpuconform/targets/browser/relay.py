"""Lets any browser serve as a target, through one port on loopback.

Each worker process has a server of its own. The relay tells the attached page to load the harness, and passes
that harness's requests and its socket on to the worker's server.
"""

import contextlib
import secrets
import threading
import urllib.error
import urllib.request
from pathlib import Path

from websockets import ConnectionClosed, Request, Response
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.sync.server import ServerConnection

from gpuconform.targets.browser import server

SETTING = "GPUCONFORM_RELAY"
"""Gives worker processes the URL at which they announce their servers."""

_ATTACHED_PAGE = Path(__file__).with_name("page") / "attach.html"
_CONTROL = "control"
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Relay:
    """It has three secrets: the invitation, which works once; the page's path; and the workers' path."""

    def __init__(self) -> None:
        self._token, self._page_root, self._worker_root = (secrets.token_urlsafe() for _ in range(3))
        self._unused = threading.Lock()
        self._worker_address = ""
        self.attached = threading.Event()
        self._listener = server.listen(self._answer, self._talk)
        address = server.address_of(self._listener)
        self.invitation = f"http://{address}/{self._token}"
        self.setting = f"ws://{address}/{self._worker_root}"

    def close(self) -> None:
        self._listener.shutdown()

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        if _name_under(self._token, request) == "" and self._unused.acquire(blocking=False):
            page = _ATTACHED_PAGE.read_bytes().replace(b"PAGE_ROOT", self._page_root.encode())
            return server.found(page, _ATTACHED_PAGE.name)
        name = _name_under(self._page_root, request)
        if name in (_CONTROL, server.SOCKET) or _name_under(self._worker_root, request) == "":
            return None
        if name and self._worker_address:
            url = f"http://{self._worker_address}{name}"
            with contextlib.suppress(urllib.error.URLError), _WITHOUT_PROXY.open(url) as response:
                return server.found(response.read(), name)
        return server.not_found(connection)

    def _talk(self, socket: ServerConnection) -> None:
        assert socket.request is not None
        name = _name_under(self._page_root, socket.request)
        if name == _CONTROL:
            self._page = socket
            self.attached.set()
            server.wait_until_closed(socket)
        elif name == server.SOCKET:
            with dial(f"ws://{self._worker_address}{name}") as worker:
                threading.Thread(target=_forward, args=(worker, socket), daemon=True).start()
                _forward(socket, worker)
        else:
            self._worker_address = str(socket.recv())
            self._page.send("load the harness")
            socket.send("told")


def dial(url: str) -> Connection:
    socket: Connection = connect(url, proxy=None, **server.SOCKET_SETTINGS)
    return socket


def _forward(source: Connection, destination: Connection) -> None:
    with contextlib.suppress(ConnectionClosed), destination:
        for message in source:
            destination.send(message)


def _name_under(root: str, request: Request) -> str | None:
    given, _, name = request.path[1:].partition("/")
    return name if secrets.compare_digest(given.encode(), root.encode()) else None
