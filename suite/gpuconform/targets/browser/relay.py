"""Lets any browser serve as a target. Its page fetches each request from here, on loopback only."""

import http.client
import itertools
import json
import queue
import secrets
import threading
import time
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from pathlib import Path

from gpuconform.targets.browser.server import LOOPBACK, Handler

SETTING = "GPUCONFORM_RELAY"
"""Tells workers the relay's port and their path on it."""

_POLL_SECONDS = 10
_SILENCE_SECONDS = 3 * _POLL_SECONDS
_PAGE = """<!doctype html><meta charset="utf-8"><title>gpuconform</title><link rel="icon" href="data:,">
<p>Attached to gpuconform. Keep this page open and in front.</p>
<script type="module" src="/{root}/attach.js"></script>"""


class Relay(ThreadingHTTPServer):
    """It has three secrets: the invitation, which works once; the page's path; and the workers' path."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.token, self.page_root, self.worker_root = (secrets.token_urlsafe() for _ in range(3))
        self.invitation = f"http://{LOOPBACK}:{self.server_port}/{self.token}"
        self.setting = f"{self.server_port}/{self.worker_root}/"
        self.attached, self.unused = threading.Event(), threading.Lock()
        self.requests: queue.Queue[bytes] = queue.Queue()
        self.answers: dict[str, queue.Queue[bytes]] = {}
        self.last_heard = time.monotonic()
        self.files_at = ""
        """The port and path of the worker's own server."""
        self._numbers = itertools.count()

    def ask(self, request: str | None) -> bytes | None:
        """Without a request, the page starts afresh. There is no answer if it has been closed."""
        number = str(next(self._numbers))
        answers = self.answers[number] = queue.Queue()
        self.requests.put(json.dumps({"number": number, "request": request}).encode())
        try:
            while time.monotonic() - self.last_heard < _SILENCE_SECONDS:
                try:
                    return answers.get(timeout=1)
                except queue.Empty:
                    continue
            return None
        finally:
            del self.answers[number]


def fetch(place: str, body: bytes | None = None) -> tuple[int, bytes]:
    """From `PORT/PATH` on loopback, past any proxy."""
    port, _, path = place.partition("/")
    connection = http.client.HTTPConnection(LOOPBACK, int(port))
    try:
        connection.request("GET" if body is None else "POST", f"/{path}", body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class _Handler(Handler):
    server: Relay

    def _name_under(self, root: str) -> str | None:
        given, _, name = self.path[1:].partition("/")
        return name if secrets.compare_digest(given.encode(), root.encode()) else None

    def do_GET(self) -> None:  # noqa: N802
        relay = self.server
        if self._name_under(relay.token) == "" and relay.unused.acquire(blocking=False):
            relay.last_heard = time.monotonic()
            relay.attached.set()
            return self.answer(_PAGE.format(root=relay.page_root).encode(), "attach.html")
        name = self._name_under(relay.page_root)
        if name == "attach.js":
            return self.answer(Path(__file__).with_name("page") / name, name)
        if name == "next":
            return self.answer(self._next_request())
        if name and relay.files_at:
            status, content = fetch(relay.files_at + name)
            if status == HTTPStatus.OK:
                return self.answer(content, name)
        return self.send_error(HTTPStatus.NOT_FOUND)

    def _next_request(self) -> bytes:
        self.server.last_heard = time.monotonic()
        try:
            return self.server.requests.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return b"null"

    def do_POST(self) -> None:  # noqa: N802
        relay = self.server
        if waiting := relay.answers.get(self._name_under(relay.page_root) or ""):
            waiting.put(self._body())
            return self.answer(b"")
        name = self._name_under(relay.worker_root)
        if name not in ("open", "call"):
            return self.send_error(HTTPStatus.NOT_FOUND)
        text = self._body().decode()
        if name == "open":
            relay.files_at = text
        answer = relay.ask(text if name == "call" else None)
        return self.send_error(HTTPStatus.GONE) if answer is None else self.answer(answer)

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))
