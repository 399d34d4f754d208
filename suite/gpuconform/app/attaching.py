"""`--attach`: waits for the user to open a page in any browser, which then serves as the target."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator

from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings
from gpuconform.targets import registry

_WAIT_MINUTES = 10


@contextlib.contextmanager
def attached(settings: Settings, is_wanted: bool) -> Iterator[Settings]:
    """Gives the settings to run with, since one page serves one worker."""
    if not is_wanted:
        yield settings
        return
    # Few runs need these, and they take long to import.
    from gpuconform.targets.browser import relay
    from gpuconform.targets.browser.target import Jsep

    browsers = [target for target in map(registry.resolve, settings.targets) if isinstance(target, Jsep)]
    if len(browsers) != 1 or settings.jobs not in (None, 1):
        raise BadInput("--attach takes one web@ or jsep@ target, and one job")
    with contextlib.closing(relay.Relay()) as server:
        os.environ[relay.SETTING] = server.setting
        try:
            browsers[0].prepare()
            print(f"Open this in the browser to test. It works once: {server.invitation}", file=sys.stderr)
            if not server.attached.wait(60 * _WAIT_MINUTES):
                raise BadInput(f"no browser opened the page within {_WAIT_MINUTES} minutes")
            yield dataclasses.replace(settings, jobs=1)
        finally:
            del os.environ[relay.SETTING]
