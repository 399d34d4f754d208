"""Starts Streamlit on the dashboard, with nothing that calls home or asks a question."""

import gc
import importlib
import socket
import threading
import time
from pathlib import Path

from streamlit import net_util
from streamlit.web import bootstrap

from gpuconform.core.errors import BadInput, one_line
from gpuconform.store.files import Store
from gpuconform_dashboard import fault_list, opening
from gpuconform_dashboard.views import compare

APP = Path(__file__).with_name("app.py")

_SECONDS_BETWEEN_LOOKS = 30
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# As flags, these outrank the user's own Streamlit settings.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    # The URL sets each widget, on purpose.
    "global.disableWidgetStateDuplicationWarning": True,
    # Streamlit's own greeting may ask a web service for this machine's public address.
    "logger.hideWelcomeMessage": True,
    "runner.magicEnabled": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.showEmailPrompt": False,
}


def serve(location: str, host: str, port: int) -> None:
    """Until it is interrupted."""
    store, host = Store(location), host.strip()
    port = _free_port(host, port)
    options = _OPTIONS | {"server.address": host, "server.port": port}
    if host in _LOOPBACK:
        # Otherwise a web page could read the store through a name of its own that resolves to loopback.
        options["server.allowedHosts"] = list(_LOOPBACK)
    # A request from a foreign origin would make Streamlit ask the network for this machine's addresses.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    bootstrap.load_config_options(options)
    warm_up(location)
    threading.Thread(target=follow, args=(location,), daemon=True).start()
    print(
        f"The dashboard of {store.name} is at http://{f'[{host}]' if ':' in host else host}:{port}",
        flush=True,
    )
    bootstrap.run(str(APP), False, [location], options)


def warm_up(location: str) -> None:
    """Import the pages and read what they show first, so that a visit waits for neither."""
    importlib.import_module("gpuconform_dashboard.frame")
    # Otherwise a large comparison spends a third of its time in collections that walk the imported modules.
    gc.freeze()
    preload(location)


def preload(location: str) -> None:
    reader = opening.current_reader(location)
    reader.require_store()
    compare.preload(reader)
    reader.coverage  # noqa: B018
    fault_list.standings(reader)
    opening.put_in_use(location, reader)


def follow(location: str) -> None:
    """Reads each change of the store before the pages show it, so that no visit waits for that."""
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            preload(location)
        except Exception:
            # The pages must not go on showing old runs. The next visit meets the error itself, and shows it.
            opening.forget()


def _free_port(host: str, port: int) -> int:
    """For 0, any."""
    if not host or not 0 <= port <= 65535:
        raise BadInput("--host takes an address, and --port a number from 0 to 65535")
    try:
        with socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise BadInput(f"cannot listen on {host}, port {port}: {one_line(error.strerror)}") from None
