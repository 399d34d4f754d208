"""The page that a runtime talks to: in a Chromium of its own, or in a browser that the user attached."""

import json
import re
from abc import ABC, abstractmethod
from http import HTTPStatus
from typing import TYPE_CHECKING

from gpuconform.core.errors import BadInput
from gpuconform.targets.browser import chromium, relay
from gpuconform.targets.browser.server import Server

if TYPE_CHECKING:
    from playwright.sync_api import Page, Playwright

# Each names those after it too, so the first that is found is the browser.
_AGENTS = {"Firefox": "Firefox", "Edg": "Edge", "Chrome": "Chromium", "Version": "Safari"}


class PageDied(Exception):
    """The page has to be opened again."""


class Tab(ABC):
    """It crosses to the worker before it is opened."""

    browser: str
    version: str
    no_adapter: str
    """What to tell the user if it offers no WebGPU."""

    @abstractmethod
    def open(self, server: Server) -> None: ...

    @abstractmethod
    def call(self, request: str) -> str: ...


class Launched(Tab):
    browser = "Chromium"

    def __init__(self, program: str) -> None:
        self._program = program
        self._playwright: Playwright | None = None
        self.no_adapter = f"{program} offers no WebGPU adapter; update it, or set {chromium.SETTING}"

    def open(self, server: Server) -> None:
        from playwright.sync_api import sync_playwright

        self._playwright = self._playwright or sync_playwright().start()
        self._process = chromium.launch(self._playwright, self._program)
        self._page: Page = self._process.new_page(viewport={"width": 64, "height": 64})
        self._page.goto(f"{server.url}index.html")
        self.version = self._process.version

    def call(self, request: str) -> str:
        from playwright.sync_api import Error

        try:
            return str(self._page.evaluate("text => answer(text)", request))
        except Error as error:
            # After its GPU process or a tab has died, a browser may refuse WebGPU, so the next is a new one.
            self._process.close()
            raise PageDied(error.message.partition("\n")[0]) from None


class Attached(Tab):
    no_adapter = "the attached browser offers no WebGPU adapter; turn WebGPU on in its settings"

    def __init__(self, place: str) -> None:
        self._place = place

    def open(self, server: Server) -> None:
        agent = self._ask("open", f"{server.server_port}{server.root}")
        named = ((name, re.search(rf"{mark}/([\d.]+)", agent)) for mark, name in _AGENTS.items())
        self.browser, self.version = next(
            ((name, match[1]) for name, match in named if match), ("browser", "")
        )

    def call(self, request: str) -> str:
        return self._ask("call", request)

    def _ask(self, name: str, text: str) -> str:
        status, content = relay.fetch(self._place + name, text.encode())
        if status != HTTPStatus.OK:
            raise BadInput("the attached page was closed, or its browser stopped it")
        if "error" in (reply := json.loads(content)):
            raise PageDied(reply["error"])
        return str(reply["text"])
