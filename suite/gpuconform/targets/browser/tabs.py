"""The page that a runtime talks to: in a Chromium of its own, or in a browser that the user attached."""

import queue
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from websockets import ConnectionClosed
from websockets.sync.connection import Connection

from gpuconform.core.errors import BadInput
from gpuconform.targets.browser import chromium, relay, wire
from gpuconform.targets.browser.server import Server

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Playwright

_SECONDS_TO_LOAD = 90
# Each names those after it too, so the first that is found is the browser.
_AGENTS = {"Firefox": "Firefox", "Edg": "Edge", "Chrome": "Chromium", "Version": "Safari"}


class PageDied(Exception):
    """The next call opens a new page."""


class Tab(ABC):
    """It crosses to the worker process before it is opened."""

    browser: str
    version: str
    no_adapter: str
    """What to tell the user if it offers no WebGPU."""
    _socket: Connection | None = None

    def call(
        self, server: Server, request: dict[str, Any], attachments: Sequence[bytes] = ()
    ) -> tuple[dict[str, Any], list[bytes]]:
        try:
            self._socket = self._socket or self._connect(server)
            self._socket.send(wire.pack(request, attachments))
            answer, returned = wire.unpack(self._socket.recv(decode=False))
        except ConnectionClosed:
            answer = {"broken": "the page was closed, or its process died"}
        if "broken" in answer:
            self._socket = None
            raise PageDied(answer["broken"])
        return answer, returned

    def _connect(self, server: Server) -> Connection:
        self._open(server)
        try:
            return server.sockets.get(timeout=_SECONDS_TO_LOAD)
        except queue.Empty:
            raise BadInput(f"the browser did not load the page in {_SECONDS_TO_LOAD} s") from None

    @abstractmethod
    def _open(self, server: Server) -> None:
        """Have the browser load the harness, in place of any earlier one."""

    def identify(self, user_agent: str) -> None:
        named = ((name, re.search(rf"{mark}/([\d.]+)", user_agent)) for mark, name in _AGENTS.items())
        self.browser, self.version = next(((name, at[1]) for name, at in named if at), ("browser", ""))


class Launched(Tab):
    def __init__(self, program: str) -> None:
        self._program = program
        self._playwright: Playwright | None = None
        self._process: Browser | None = None
        self.no_adapter = f"{program} offers no WebGPU adapter; update it, or set {chromium.SETTING}"

    def _open(self, server: Server) -> None:
        from playwright.sync_api import sync_playwright

        # After its GPU process or a tab has died, a browser may refuse WebGPU, so each page gets a new one.
        if self._process:
            self._process.close()
        self._playwright = self._playwright or sync_playwright().start()
        self._process = chromium.launch(self._playwright, self._program)
        # Playwright would copy each message of a page that it opened itself, at more cost than most steps.
        page = {"url": f"http://{server.address}index.html"}
        self._process.new_browser_cdp_session().send("Target.createTarget", page)

    def identify(self, user_agent: str) -> None:
        """A user agent gives only the major version."""
        assert self._process is not None
        self.browser, self.version = "Chromium", self._process.version


class Attached(Tab):
    no_adapter = "the attached browser offers no WebGPU adapter; turn WebGPU on in its settings"

    def __init__(self, relay_url: str) -> None:
        self._relay_url = relay_url

    def _open(self, server: Server) -> None:
        try:
            with relay.dial(self._relay_url) as socket:
                socket.send(server.address)
                socket.recv()
        except ConnectionClosed:
            raise BadInput("the attached page was closed, or its browser stopped it") from None
