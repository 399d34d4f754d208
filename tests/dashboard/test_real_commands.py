"""The pages, on stores that the commands wrote."""

import html
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import onnx
import pandas as pd
import pytest

from check_helpers import parsed
from gpuconform import cli
from gpuconform.app.session import through_pytest
from gpuconform.core.settings import Settings
from gpuconform.targets import registry
from gpuconform.targets.ort.planting import edited_copy
from gpuconform_dashboard import opening
from gpuconform_dashboard.frame import PAGES
from manual_helpers import conv_of_six_channels
from page_helpers import links, rows, source, text

FIRST_RELEASE = Path(__file__).parents[1] / "fixtures" / "store-format-1"
DIV_MUL = "Graph/21:c=const(f32,[1,1],[1.0]);d=input(f32,[2],0.5,2);r=Div(c,d);y=Mul(r,d);out(y)"


def test_the_replay_command_of_a_page_shows_the_fault_again(visit, real_store, store):
    [address] = set(links(visit("", real_store), "finding").values())
    [command] = [code.value for code in visit(address, real_store).code if code.language == "bash"]
    assert cli.main([*shlex.split(command)[1:], "--store", store.name, "-j", "1"]) == 1
    assert pd.read_parquet(store.path("findings"))["kind"].tolist() == ["collision"]


def test_the_entry_of_a_page_accepts_the_fault(store, visit, tmp_path):
    sound = registry.resolve("ort@0.5.0").build.library
    with edited_copy(sound, "(x - input_mean) * inverseSqrt", "(x + input_mean) * inverseSqrt") as broken:
        run = [
            "run",
            "--target",
            f"ort@{broken}",
            "--replay=BatchNormalization/inference",
            "--store",
            store.name,
        ]
        assert cli.main(run) == 1
        [address] = set(links(visit(""), "finding").values())
        [entry] = [code.value for code in visit(address).code if code.language == "toml"]
        (tmp_path / "known.toml").write_text(entry, encoding="utf-8")
        assert cli.main([*run, "--expectations", str(tmp_path / "known.toml")]) == 0
    # The server looks for new runs only now and then.
    opening.forget()
    assert text(visit("")).startswith("0 ○ new faults 1 ▲ known faults")


@pytest.mark.nightly
def test_the_mutation_score_is_the_commands(store, visit, capsys):
    cli.main(["mutants", "attribute-Elu.alpha", "--profile", "quick", "--store", store.name, "-j", "1"])
    [total] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("all ")]
    scores = [f"{n} of {of} ({share})" for n, of, share in re.findall(r"(\d+)/(\d+) +(\d+%)", total)]
    assert len(scores) == 2
    assert list(rows(visit("page=mutants"))[0].values()) == ["attribute", "1", *scores]


def drawing(app):
    return "".join(chart.proto.spec for chart in app.get("graphviz_chart"))


@pytest.mark.parametrize(
    ("steps", "words", "ops"),
    [
        (["Reshape/reshape #captured", "Reshape/reshape #1 #captured"], "captured, default", ["Reshape"]),
        ([DIV_MUL], "optimizer: a rewrite of the graph", ["Div", "Mul"]),
    ],
    ids=["captured", "a graph of the fuzzer"],
)
def test_a_finding_has_its_graph_drawn(store, visit, steps, words, ops):
    replay = [f"--replay={step}" for step in steps]
    assert (
        cli.main(["run", "--target", "ort@0.5.0", "--no-expectations", *replay, "--store", store.name]) == 1
    )
    [address] = set(links(visit(""), "finding").values())
    page = visit(address)
    assert words in text(page)
    assert all(op in drawing(page) for op in ops)


def test_a_folders_models_stand_side_by_side_each_with_the_terminals_snippet(store, visit, tmp_path, capsys):
    (folder := tmp_path / "shipped").mkdir()
    onnx.save(parsed("(float[4] x) => (float[4] y) { y = Neg(x) }"), folder / "a.onnx")
    onnx.save(conv_of_six_channels(), folder / "b.onnx")
    (folder / "c.onnx").write_text("no model")
    chosen = ["--target", "ort@0.5.0", "--input-sets", "1", "--store", store.name]
    assert cli.main(["check", str(folder), *chosen]) == 1
    page = visit("page=models")
    assert [(row["Model"], row["Verdict"]) for row in rows(page)] == [
        ("a.onnx", "✔ pass"),
        ("b.onnx", "✖ mismatch"),
        ("c.onnx", "○ not checked"),
    ]
    assert "Bad nodes /stem/Conv" in text(page)
    assert "✖ Conv" in drawing(page)
    [snippet] = [code.value for code in page.code if code.language == "python"]
    assert "NCHW" in snippet
    assert textwrap.indent(snippet, " " * 6) in capsys.readouterr().out
    address = links(page, "finding")["Wrong result in Conv, like a known fault"]
    [entries] = [code.value for code in visit(address).code if code.language == "toml"]
    (known := tmp_path / "known.toml").write_text(entries, encoding="utf-8")
    assert cli.main(["check", str(folder / "b.onnx"), *chosen, "--expectations", str(known)]) == 0
    assert "a.onnx on ort@0.5.0 : ✔ pass" in text(visit(links(page, "models")["a.onnx"]))


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_store_of_the_first_release_opens_on_every_page(real_store, store, visit, is_mixed):
    for folder in [FIRST_RELEASE, *([real_store] if is_mixed else [])]:
        shutil.copytree(folder, store.root, dirs_exist_ok=True)
    runs, results = (pd.read_parquet(store.path(name)) for name in ("runs", "results"))
    assert ("rules" in runs, "signature" in results, len(runs)) == (is_mixed, is_mixed, 1 + is_mixed)
    [finding_id] = pd.read_parquet(FIRST_RELEASE / "findings")["finding_id"]
    shown = {page: visit(f"page={page}&target=ort@0.4.0&id={finding_id}") for page in PAGES}
    assert [page for page, app in shown.items() if "⚠" in text(app)] == ["compare"]
    assert "Wrong elements" in text(shown["finding"])
    assert rows(shown["cases"])[0]["Message"].endswith(finding_id)


@pytest.mark.nightly
def test_a_pull_request_from_its_changed_kernel_to_its_repair(store, visit, tmp_path):
    sound = registry.resolve("ort@0.5.0").build.library
    build = tmp_path / sound.name

    def against_the_baseline(library):
        shutil.copyfile(library, build)
        # A process reads a build only once.
        registry.resolve.cache_clear()
        # The command would trace the whole catalogue.
        chosen = {"ops": ("Trilu",), "toggles": ("default",), "profile": "full", "jobs": 1}
        targets = "ort@0.5.0", f"ort@{build}"
        return through_pytest(Settings(targets, targets[0], only_affected=True, store=store.name, **chosen))

    with edited_copy(sound, "(row + uniforms.k) >= col", "(row - uniforms.k) >= col") as broken:
        assert against_the_baseline(broken).exit_status == 1
    compared = visit("page=compare")
    assert "Kernels that changed Trilu" in text(compared)
    assert "(row <mark>-</mark> uniforms.k)" in source(compared)
    address = links(compared, "finding")["Wrong result in Trilu"]
    assert any("(row - uniforms.k)" in code.value for code in visit(address).code if code.language == "wgsl")

    assert against_the_baseline(sound).exit_status == 0
    opening.forget()
    traced = visit(address)
    assert "State ✖ new not rechecked on build" in text(traced)
    assert cli.main([*shlex.split(traced.code[0].value)[1:], "--toggle", "default", "-j", "1"]) == 0
    opening.forget()
    assert "State ✔ fixed" in text(visit(address))


@pytest.mark.nightly
def test_coverage_leads_from_a_kernel_to_the_text_that_is_missed(real_store, store, visit, capsys):
    shutil.copytree(real_store, store.root)
    assert cli.main(["coverage", "--missed", "--store", store.name]) == 0
    printed, page = capsys.readouterr().out, visit("page=coverage")
    assert re.search(r"reaches (\S+%)", printed)[1] + " ○ of the library's" in text(page)
    of_kernel = visit(links(page, "coverage")[rows(page)[0]["Kernel"]])
    [missed] = [code.value for code in of_kernel.code if code.language == "wgsl"]
    assert all(piece.split()[0] in printed for piece in missed.split("\n⋮\n"))


@pytest.mark.nightly
def test_a_hazard_under_a_pose_has_its_line_marked_and_is_no_result_of_hardware(store, visit):
    chosen = ["--toggle", "gpu-apple", "--replay", "MoE/mixture", "--no-expectations", "--store", store.name]
    assert cli.main(["run", "--target", "ort@0.5.0", *chosen]) == 1
    stored = pd.read_parquet(store.path("findings")).iloc[0]
    page = visit(f"page=finding&id={stored.finding_id}")
    marked = re.findall(r"(\d+) ✖</div></td><td[^>]*><div><ins>(.*?)</ins>", source(page))
    lines = stored.hazard_shader.splitlines()
    assert [(int(n), html.unescape(line)) for n, line in marked] == [
        (n, lines[n - 1]) for n in stored.hazard_lines
    ]
    assert "with the kernels for Apple silicon, and not on such a GPU" in text(page)
    assert rows(visit("page=matrix&by=gpu")) == [{"Op": "MoE", "gpu-apple (posed)": "✖ 1 of 1"}]
