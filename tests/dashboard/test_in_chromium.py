import contextlib
import re
import shutil
import subprocess
import sys
import time
import zipfile
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from gpuconform import cli
from gpuconform.store.files import Store
from gpuconform.targets import registry
from gpuconform.targets.ort.planting import edited_copy
from s3_helpers import serving_s3, url
from store_helpers import add_run, finding, verdict

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
NOTHING_OVERFLOWS = """() => [...document.querySelectorAll("table.listing, dl, [data-testid=stMain]")].every(
    (box) => box.getBoundingClientRect().right <= innerWidth && box.scrollWidth <= box.clientWidth + 1
)"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on this machine")


@contextlib.contextmanager
def serving(location, port=0):
    command = [sys.executable, "-m", "gpuconform", "dashboard", "--store", str(location), "--port", str(port)]
    with psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as server:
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


@pytest.fixture(scope="module")
def location(real_store, tmp_path_factory):
    """A real run, and a made-up one with more toggles and ops than fit on a screen."""
    store = Store(shutil.copytree(real_store, tmp_path_factory.mktemp("browser") / "store"))
    case = f"GroupQueryAttention{{}}/logits:{'parameter=value,' * 8}"
    rows = [
        verdict(case.format(op), "crash", toggle=f"no-buffer-cache-{n}")
        for op in range(30)
        for n in range(18)
    ]
    found = finding("Attention-1", case.format(0), statuses=["crash"], expected=True)
    add_run(store, "wide", rows, [found], night=0, target="web@1.0", started_at=datetime.now(UTC))
    return store.root


@pytest.fixture(scope="module")
def address(location):
    with serving(location) as announced:
        yield announced


def settled(page):
    page.locator("nav").wait_for()
    page.locator("[data-test-script-state=notRunning]").wait_for()


def assert_fits_every_width(page):
    settled(page)
    for width in (390, 768, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        page.wait_for_function(NOTHING_OVERFLOWS, timeout=20_000)


def test_from_the_overview_to_a_reproduction_even_after_a_restart(location, page):
    requested, received = [], []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(frame)))
    page.on("request", lambda request: requested.append(request.url))
    with serving(location) as address:
        page.goto(address)
        assert_fits_every_width(page)
        page.get_by_role("link", name="And leaves out of its key").first.click()
        expect(page.locator("del mark, ins mark").first).to_be_visible()
        expect(page.locator("[data-testid=stGraphVizChart] svg")).to_contain_text("And")
        expect(page.locator("[data-testid=stVegaLiteChart] .mark-text.role-mark text").first).to_have_text(
            "✖"
        )
        assert_fits_every_width(page)
        assert re.fullmatch(r"\S+ · ort · gpuconform", page.title())
    with serving(location, urlsplit(address).port):
        received.clear()
        deadline = time.monotonic() + 60
        while not any(b"Download the reproduction" in frame for frame in received):
            assert time.monotonic() < deadline
            page.wait_for_timeout(200)
        settled(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the reproduction").click()
        assert any(name.endswith("/repro.py") for name in zipfile.ZipFile(download.value.path()).namelist())
    assert [each for each in requested if not each.startswith((address, "blob:", "data:"))] == []


def test_one_action_is_one_step_of_history(address, page):
    page.goto(f"{address}/?page=matrix&by=toggle")
    assert_fits_every_width(page)
    page.get_by_role("row").last.scroll_into_view_if_needed()
    expect(page.get_by_role("columnheader", name="no-buffer-cache-17")).to_be_in_viewport()

    steps = page.evaluate("history.length")
    # A list that opens while the page still scrolls is closed again.
    page.get_by_role("combobox", name="Target").scroll_into_view_if_needed()
    page.wait_for_timeout(1000)
    page.get_by_role("combobox", name="Target").click()
    page.get_by_role("option", name="ort").click()
    expect(page.get_by_role("row")).to_have_count(2)
    unexpected = page.get_by_role("link", name=re.compile(r"✖ \d+$"))
    unexpected.click()
    settled(page)
    assert page.evaluate("history.length") == steps + 2

    page.go_back()
    expect(page.get_by_role("row")).to_have_count(2)
    page.go_back()
    expect(page.get_by_role("row")).to_have_count(31)


def test_a_download_heeds_text_that_is_typed_but_not_entered(address, page):
    page.goto(f"{address}/?page=cases&target=web@1.0")
    assert_fits_every_width(page)
    page.get_by_role("textbox", name="Search").fill("Attention7/logits:parameter=value")
    page.get_by_role("button", name="Download as CSV").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download all 18 as CSV").click()
    assert pd.read_csv(download.value.path())["op"].tolist() == ["GroupQueryAttention7"] * 18


@pytest.mark.nightly
def test_a_build_that_breaks_and_is_repaired_on_an_object_store(page, tmp_path, capsys):
    sound = registry.resolve("ort@0.5.0").build.library
    build = tmp_path / sound.name

    def run_on(library):
        shutil.copyfile(library, build)
        # A process reads a build only once.
        registry.resolve.cache_clear()
        chosen = [
            "--op",
            "LayerNormalization",
            "--mode",
            "cold",
            "--toggle",
            "default",
            "-j",
            "1",
            "--step-timeout",
            "900",
        ]
        return cli.main(["run", "--target", f"ort@{build}", *chosen, "--store", store])

    def look_at(query):
        page.goto(f"{address}/?{query}")
        settled(page)
        page.get_by_role("button", name="Reload the store").click()

    with serving_s3(tmp_path) as endpoint:
        store = url(endpoint)
        with edited_copy(sound, "stride = norm_size_vectorized - stride * ix;", "") as broken:
            assert (run_on(sound), run_on(broken)) == (0, 1)
        with serving(store) as address:
            look_at("")
            [row] = page.get_by_role("table").first.locator("tbody tr").all()
            expect(row).to_contain_text(re.compile(r"✖ \d+ new"))
            row.get_by_role("link", name="Wrong result in LayerNormalization").click()
            good, bad = (page.get_by_text(re.compile(rf"{sign} build \w{{8}}")).inner_text() for sign in "✔✖")
            assert good.split()[-1] != bad.split()[-1]
            of_finding = urlsplit(page.url).query
            page.get_by_role("link", name="what broke").click()
            expect(page.get_by_role("heading", name=re.compile(r"\d+ cases broke"))).to_be_visible()
            assert_fits_every_width(page)

            assert run_on(sound) == 0
            look_at(of_finding)
            expect(page.get_by_text("✔ fixed")).to_be_visible()
            expect(page.get_by_text(good)).to_have_count(2)
            look_at("")
            expect(page.get_by_role("link", name="0 ○ new faults")).to_be_visible()
            look_at("page=mutants")
            expect(page.locator("code")).to_contain_text("--target ort --store s3://bucket/history")
        capsys.readouterr()
        assert cli.main(["diff", "previous", "latest", "--store", store]) == 0
    report = capsys.readouterr().out
    assert report.startswith("# ✅ Nothing broke\n")
    assert set(re.findall(r"\*\*(.*)\*\*.*\| no \|", report)) == {"fixed"}
