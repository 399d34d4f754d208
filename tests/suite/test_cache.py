"""A damaged or unwritable cache folder is healed, or gives one line."""

import os
import sys

import pytest

from gpuconform.core.errors import BadInput
from gpuconform.system import cache
from gpuconform_cases import node_tests
from gpuconform_webgpu import driver
from gpuconform_webgpu.errors import NoAdapter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache on Linux")

DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:3]),
    "deleted": lambda path: path.unlink(),
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "gpuconform"


def download(folder):
    folder.mkdir(exist_ok=True)
    (folder / "library").write_text("all of it")


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda path: path.write_text("all of us")])
def test_a_damaged_release_is_fetched_again(damage):
    damage(cache.fetched("some", "1.0", download) / "library")
    assert (cache.fetched("some", "1.0", download) / "library").read_text() == "all of it"
    assert cache.fetched("some", "1.0", lambda _: pytest.fail("it is whole")).exists()


def test_a_download_that_hangs_is_given_up(home, monkeypatch):
    monkeypatch.setattr(cache, "_DOWNLOAD_SECONDS", 0.1)

    def hang(folder):
        cache.run_download("fetch some 1.0", [sys.executable, "-c", "import time; time.sleep(60)"])

    with pytest.raises(BadInput, match=r"could not fetch some 1\.0 in \S+ s"):
        cache.fetched("some", "1.0", hang)
    assert not (home / "some/1.0").exists()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_driver_is_installed_again(damage, monkeypatch):
    monkeypatch.setattr(driver, "_download", download)
    prefix = driver.software_prefix()
    driver._install_software_driver(prefix)
    DAMAGE[damage](prefix / "library")
    driver._install_software_driver(prefix)
    assert (prefix / "library").read_text() == "all of it"


def test_a_driver_that_does_not_load_says_what_to_delete(monkeypatch):
    monkeypatch.setattr(driver, "_download", download)
    with pytest.raises(NoAdapter, match=f"delete {driver.software_prefix()}"):
        driver._load_bundled_libraries()


def test_an_unwritable_cache_is_named(home):
    home.write_text("a file, where even root needs a folder")
    with pytest.raises(BadInput, match=str(home)):
        cache.fetched("some", "1.0", download)
    with pytest.raises(NoAdapter, match="XDG_CACHE_HOME"):
        driver._load_bundled_libraries()
    cache.memo("answers").set("question", 1)
    assert cache.memo("answers").get("question") is None


@pytest.mark.parametrize("pattern", ["cache.db*", "*.val"])
@pytest.mark.parametrize(
    "spoil", [lambda data: data[:100], lambda data: data[:50] + bytes(len(data[50:-4])) + data[-4:]]
)
def test_a_damaged_answer_is_forgotten(home, pattern, spoil):
    answer, first = os.urandom(80_000), cache.memo("answers")
    first.set("question", answer)
    first._opened().close()
    for path in home.rglob(pattern):
        path.write_bytes(spoil(path.read_bytes()))
    memo = cache.memo("answers")
    assert memo.get("question") is None
    memo.set("question", answer)
    assert memo.get("question") == answer


def test_damaged_node_tests_are_built_again(home, monkeypatch):
    monkeypatch.setattr(node_tests, "_build", lambda: [("a test",)])
    whole = node_tests._kept()
    DAMAGE["truncated"](next(home.glob("*.zlib")))
    assert node_tests._kept() == whole


@pytest.mark.parametrize(
    ("settings", "channel"),
    [
        ("", "conda-forge"),
        ("\ufeffchannel_alias: file:///mirror/\r\n", "file:///mirror/conda-forge"),
        ("channel_alias: file:///a\ncustom_channels:\n  conda-forge: file:///b", "file:///b/conda-forge"),
        ("mirrored_channels:\n  conda-forge: [file:///forge]", "file:///forge"),
    ],
)
def test_the_driver_comes_from_the_users_mirror(tmp_path, monkeypatch, settings, channel):
    from gpuconform_webgpu import conda_forge

    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    (tmp_path / ".condarc").write_bytes(settings.encode())
    assert conda_forge.channel() == channel


def test_only_the_first_of_several_drivers_is_exposed(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "first.json:second.json")
    monkeypatch.setattr(driver, "_load_system_loader", lambda: True)
    assert driver.select.__wrapped__().reason.endswith(" first.json")
    assert os.environ["VK_DRIVER_FILES"] == "first.json"
