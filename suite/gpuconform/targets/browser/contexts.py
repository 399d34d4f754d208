"""Gives each program a cold context in a page, on a kept device wherever that can be shown to be cold."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpuconform.core.errors import BadInput
from gpuconform.core.trace import TapRequest
from gpuconform.targets.browser.release import Release
from gpuconform.targets.browser.server import Server
from gpuconform.targets.browser.tabs import PageDied, Tab

Answer = tuple[dict[str, Any], list[bytes]]
"""A message from the page, and its attachments."""

_SCRIPTS = Path(__file__).with_name("page")
# This bounds whatever a runtime leaks from one context to the next.
_CONTEXTS_PER_WEB_WORKER = 1000


class Page:
    """The runtime lives in a Web Worker. A new one has a new WebAssembly instance and a new device."""

    def __init__(self, tab: Tab, release: Release) -> None:
        self._tab = tab
        self._release = {"bundle": release.bundle.name, "module": release.provider.module}
        files = (*_SCRIPTS.iterdir(), *release.bundle.parent.iterdir())
        self.server = Server({file.name: file for file in files})
        self._contexts_left = 0
        self._drops_contexts: bool | None = None
        """Whether the runtime's context ends with its last model. It is None until that has been tried."""
        self.adapter, _ = tab.call(self.server, {"method": "describe"})
        if not self.adapter:
            raise BadInput(tab.no_adapter)
        tab.identify(self.adapter["userAgent"])

    def start_context(self, setup: dict[str, Any], tap: TapRequest) -> None:
        """The page learns of it with the next request, which saves a round trip."""
        self._context = {"setup": setup, "tap": {"traces": tap.traces, "isDry": tap.is_dry}}
        # A runtime shows that it has made a new context by asking for a device, unless it is handed one.
        can_show_cold = self._drops_contexts or (self._drops_contexts is None and not setup["externalDevice"])
        if not (tap.keeps_device and can_show_cold):
            self._contexts_left = 0
        self._is_started = False

    def ask(self, request: dict[str, Any], attachments: Sequence[bytes]) -> Answer:
        if self._is_started:
            return self._call(request, attachments)
        self._is_started = True
        request |= {"context": self._context}
        if self._contexts_left:
            self._contexts_left -= 1
            answer, returned = self._call(request, attachments)
            if self._shows_cold(answer):
                return answer, returned
        self._contexts_left = _CONTEXTS_PER_WEB_WORKER
        return self._call(request | {"release": self._release}, attachments)

    def _shows_cold(self, answer: dict[str, Any]) -> bool:
        if "cannotCoolDown" in answer:
            return False
        # A model may be refused before the runtime needs a device, which then says nothing of the release.
        if not answer["error"]:
            self._drops_contexts = self._drops_contexts or answer["hasAskedForDevice"]
        return bool(answer["hasAskedForDevice"])

    def _call(self, request: dict[str, Any], attachments: Sequence[bytes]) -> Answer:
        try:
            answer, returned = self._tab.call(self.server, request, attachments)
        except PageDied:
            self._contexts_left = 0
            raise
        if answer.get("isInDisorder"):
            self._contexts_left = 0
        return answer, returned
