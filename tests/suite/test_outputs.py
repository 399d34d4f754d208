"""No command loses a file of its user's."""

import errno
import os

import pytest

from gpuconform.cli import main
from gpuconform.core.errors import BadInput
from gpuconform.system import outputs


def test_a_write_that_fails_keeps_the_file_and_leaves_nothing_behind(tmp_path):
    def write_half(place):
        with outputs.staged(place) as draft:
            draft.with_suffix(".data").write_text("weights")
            draft.write_text("half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (kept := tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(BadInput, match=r"cannot write .*model\.onnx: No space left"):
        write_half(kept)
    assert (list(tmp_path.iterdir()), kept.read_text()) == ([kept], "mine")


def test_a_folder_is_merged_into_its_place_and_a_link_stays_a_link(tmp_path):
    outputs.write(tmp_path / "out" / "mine", b"mine")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    with outputs.staged(tmp_path / "link") as draft:
        (draft / "inner").mkdir(parents=True)
        (draft / "inner" / "new").write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert sorted(path.name for path in (tmp_path / "out").rglob("*")) == ["inner", "mine", "new"]


def test_a_report_never_replaces_an_input_under_another_name(tmp_path, capsys):
    (known := tmp_path / "known.toml").write_text("")
    (tmp_path / "report.xml").hardlink_to(known)
    options = ["--expectations", known, "--junitxml", tmp_path / "report.xml", "--store", tmp_path / "store"]
    assert main(["run", "--op", "Abs", *map(str, options)]) == 2
    assert "--junitxml would overwrite the input" in capsys.readouterr().err
