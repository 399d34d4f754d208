"""A browser that gpuconform did not start serves as the target."""

import json
import subprocess
import threading
from http import HTTPStatus

import numpy as np
import pytest

from check_helpers import inputs, normal, parsed, saved
from gpuconform.core.errors import BadInput
from gpuconform.targets.browser import chromium, relay, release
from suite_helpers import COMMAND


def test_the_invitation_works_once_and_each_path_needs_its_secret():
    with relay.Relay() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def status(path, body=None):
            return relay.fetch(f"{server.server_port}/{path}", body)[0]

        assert server.server_address[0] == "127.0.0.1"
        assert [status(path) for path in ("", "guess", "guess/attach.js")] == [HTTPStatus.NOT_FOUND] * 3
        assert not server.attached.is_set()
        assert [status(server.token), status(server.token)] == [HTTPStatus.OK, HTTPStatus.NOT_FOUND]
        assert status(f"{server.page_root}/attach.js") == HTTPStatus.OK
        assert status(f"{server.page_root}/open", b"") == HTTPStatus.NOT_FOUND
        server.last_heard -= 3600
        assert status(f"{server.worker_root}/call", b"[]") == HTTPStatus.GONE
        server.shutdown()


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
