import shutil
import subprocess
import sys
import time
import zipfile

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from store_helpers import WIDE, add_fixed_collision

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on this machine")


@pytest.fixture
def address(store, tmp_path):
    add_fixed_collision(store)
    command = [sys.executable, "-m", "gpuconform", "dashboard", "--store", store.name, "--port", "0"]
    with psutil.Popen(
        command, cwd=tmp_path, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            announced = server.stdout.readline().split()[-1]
            while not (listening := [c.laddr for c in server.net_connections() if c.status == "LISTEN"]):
                assert server.poll() is None
                time.sleep(0.1)
            assert [f"http://{ip}:{port}" for ip, port in listening] == [announced]
            assert listening[0].ip == "127.0.0.1"
            yield announced
        finally:
            server.kill()


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(60_000)
        yield page


def test_from_the_overview_to_a_reproduction_and_through_the_matrix(address, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(address)
    fixed = page.get_by_role("row").filter(has_text="✔ fixed")
    fixed.get_by_role("link", name="DequantizeLinear-1").click()
    expect(page.locator("del")).to_contain_text("vec4<f32>")
    expect(page.locator("[data-testid=stVegaLiteChart] .mark-text.role-mark text")).to_have_count(6)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the reproduction").click()
    assert "DequantizeLinear-1/repro.py" in zipfile.ZipFile(download.value.path()).namelist()

    page.get_by_role("link", name="✔ 0.5.0").click()
    expect(page.get_by_role("heading", name="Nothing broke")).to_be_visible()

    page.get_by_role("link", name="Matrix").click()
    page.get_by_role("combobox", name="Columns").click()
    page.get_by_role("option", name="version").click()
    page.get_by_role("link", name="✖ 1 of 4").click()
    expect(page.get_by_role("row").filter(has_text="state_dependent")).to_contain_text(WIDE)
    page.go_back()
    expect(page.get_by_role("link", name="✖ 1 of 4")).to_be_visible()

    assert [url for url in requested if not url.startswith((address, "blob:", "data:"))] == []
