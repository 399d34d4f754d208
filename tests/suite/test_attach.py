"""A browser that gpuconform did not start serves as the target."""

import contextlib
import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import numpy as np
import pytest
from websockets import InvalidStatus

from check_helpers import inputs, normal, parsed, saved
from gpuconform.core.errors import BadInput
from gpuconform.targets.browser import chromium, relay, release, tabs
from gpuconform.targets.browser.server import Server
from suite_helpers import COMMAND


def test_the_invitation_works_once_and_each_path_needs_its_secret():
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with contextlib.closing(relay.Relay()) as server:
        address = urllib.parse.urlsplit(server.invitation).netloc
        assert address.startswith("127.0.0.1:")
        for path in ("", "guess", "guess/control", "guess/socket"):
            with pytest.raises(InvalidStatus, match="404"):
                relay.dial(f"ws://{address}/{path}")
        assert b"Attached" in fetch(server.invitation).read()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(server.invitation)
        assert not server.attached.is_set()
        with pytest.raises(BadInput, match="page was closed"):
            tabs.Attached(server.setting).call(Server({}), {})


def test_an_attached_page_checks_a_model_with_a_node_forced_to_the_cpu(tmp_path):
    try:
        program, _ = chromium.find(), release.npm()
    except BadInput as missing:
        pytest.skip(str(missing))
    from playwright.sync_api import sync_playwright

    graph = "(float[1, 200] x) => (float[1, 100] y) { [product] a = MatMul(x, w) [bend] y = Tanh(a) }"
    path = saved(tmp_path, parsed(graph, w=normal(200, 100) / np.float32(16)))
    options = ["--target", "web@1.31.1", "--attach", "--json", "--option", "forceCpuNodeNames=bend"]
    command = [*COMMAND, "check", path, *options, *inputs(tmp_path, x=normal(1, 200))]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process,
        sync_playwright() as playwright,
    ):
        try:
            chromium.launch(playwright, program).new_page().goto(process.stderr.readline().split()[-1])
            printed, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0, printed + errors
    report = json.loads(printed)
    assert (report["cpu_nodes"], report["webgpu_nodes"]) == (["bend"], 1)
