import re

import numpy as np
import onnx
import pytest

from gpuconform.core.selection import Selection
from gpuconform_dashboard import graph_drawing, heat_map
from page_helpers import links, rows, source, text
from store_helpers import WIDE, add_fixed_collision, add_run, collision, evidence, finding, verdict

PAGE = "page=finding&id=DequantizeLinear-1"


def test_every_wrong_element_and_the_whole_message_are_within_reach(store, visit):
    values, message = np.arange(1.0, 1501), "long " * 390 + "end"
    found = collision(evidence=evidence([WIDE], values, values * np.nan), message=message)
    add_run(store, "r", [verdict(WIDE, "state_dependent")], [found], night=0)
    page = visit(f"{PAGE}&output0_page=125")
    assert "1,500 of 1,500 in output 0" in text(page)
    assert list(rows(page)[-1].values()) == ["[1499]", "1500.0", "nan", "0.0"]
    assert page.code[0].value == message


def test_the_words_that_differ_between_two_shaders_are_marked(store, visit):
    add_fixed_collision(store)
    shown = source(visit(PAGE))
    assert "<del>  let x: <mark>vec4&lt;</mark>f32<mark>&gt;</mark> = load();</del>" in shown
    assert "<ins>  let x: f32 = load();</ins>" in shown


def test_it_gives_the_blame_and_the_upstream_report(store, visit):
    found = collision(
        blame="driver", link="https://example.org/1", reason="Lanes are missing.", expected=True
    )
    add_run(store, "r", [verdict(WIDE, "state_dependent", expected=True)], [found], night=0)
    page = visit(PAGE)
    assert text(page).startswith("Lanes are missing.")
    assert "Blame driver: the GPU's driver" in text(page)
    assert '<a href="https://example.org/1"' in source(page)
    assert "Accept it" not in text(page)


def test_the_last_good_and_the_first_bad_release_lead_to_their_comparison(store, visit):
    for night, version in enumerate(["1.11", "1.8", "1.10", "1.9"]):
        found = [finding("Add-1", "Add/a")] if version in ("1.9", "1.10") else []
        verdicts = [verdict("Add/a", "mismatch" if found else "pass")]
        add_run(store, version, verdicts, found, night=night, target=f"web@{version}")
    page = visit("page=finding&id=Add-1")
    assert re.search("Last good run ✔ 1.8 .* First bad run ✖ 1.9 .* Fixed in ✔ 1.11 ", text(page))
    broke, mended = (text(visit(address)) for address in reversed(links(page, "compare").values()))
    assert "1 case broke web@1.8 → web@1.9" in broke
    assert "✔ Nothing broke web@1.10 → web@1.11" in mended


@pytest.mark.parametrize("other", [{"selection": Selection(op=("Mul",))}, {}, {"adapter": "gpu"}])
def test_a_release_that_never_ran_the_cases_here_is_not_good(store, visit, other):
    passing = verdict("Add/a" if "adapter" in other else "Mul/a")
    add_run(store, "a", [passing], night=0, target="ort@0.4.0", **other)
    add_run(store, "b", [verdict("Add/a", "mismatch")], [finding("Add-1", "Add/a")], night=1)
    assert "Last good run none in this store" in text(visit("page=finding&id=Add-1"))


@pytest.mark.parametrize("paths", ["aaaa", "abcd"])
def test_a_build_is_known_by_its_hash_and_never_by_its_version(store, visit, paths):
    add_run(store, "release", [verdict("Add/a")], night=9)
    # The repair brings back the very library that was sound.
    for night, (path, build) in enumerate(zip(paths, ["5011d", "b40c", "b40d", "5011d"], strict=True)):
        found = [finding("Add-1", "Add/a")] if build != "5011d" else []
        verdicts = [verdict("Add/a", "mismatch" if found else "pass")]
        add_run(
            store,
            f"r{night}",
            verdicts,
            found,
            night=night,
            target=f"ort@/{path}",
            version="0.5.0",
            build=build,
        )
    shown = text(visit("page=finding&id=Add-1"))
    assert re.search(
        "good run ✔ build 5011d .* r0 First bad run ✖ build b40c .* Fixed in ✔ build 5011d .* r3 ", shown
    )
    heads = list(rows(visit("page=matrix&by=version&run=r1&target=ort@/" + paths[1]))[0])[1:]
    assert [head.partition(" cpu")[0] for head in heads] == [
        "0.5.0",
        "build 5011d",
        "build b40c",
        "build b40d",
    ]


def test_a_baseline_that_runs_beside_a_broken_build_is_no_repair(store, visit):
    for night in range(2):
        build = {"night": night, "version": "0.5.0"}
        add_run(store, f"r{night}", [verdict("Add/a")], target="ort@/main", build=f"a{night}", **build)
        failing = [verdict("Add/a", "mismatch")], [finding("Add-1", "Add/a")]
        add_run(store, f"r{night}", *failing, target="ort@/branch", build="b", **build)
    shown = text(visit("page=finding&id=Add-1&run=r0"))
    assert ("Last good run ✔ build a0" in shown, "Fixed in" in shown) == (True, False)


def test_operands_are_labelled_and_a_small_constant_has_its_value():
    graph = onnx.parser.parse_graph(
        "g (float[2] x) => (float[1, 2] y) <float[1, 1] c = {1}> { y = Div(c, x) }"
    )
    dot = graph_drawing.dot(graph)
    assert re.findall(r'(n\d) -> n2 .label=" (.*)"', dot) == [("n1", "1: A"), ("n0", "2: B")]
    assert re.search("n1 .*float.1, 1.<br/>= 1.0", dot)


def test_a_graph_is_drawn_with_its_names_as_text():
    graph = onnx.parser.parse_graph(
        "g (float[N, 2] x) => (float[?, 2] y) <float k = {3}> { [m] t = Mul(x, k) y = Elu<alpha = 0.1>(t) }"
    )
    graph.input[0].name = graph.node[0].input[0] = '<img src="x"/>\\N'
    dot = graph_drawing.dot(graph, marked={"m"})
    assert re.findall(r"n(\d) -> n(\d)", dot) == [("0", "2"), ("1", "2"), ("2", "3"), ("3", "4")]
    assert all(
        words in dot for words in ("float[N, 2]", "float[?, 2]", "= 3.0", "✖ Mul", "alpha = 0.1>", "&lt;img")
    )
    assert "<img" not in dot


@pytest.mark.parametrize("shape", [(), (7,), (3, 1000), (5, 100, 3)])
def test_a_heat_map_loses_no_element(shape):
    wrong = np.asarray(np.random.default_rng(0).random(shape) < 0.3)
    cells = heat_map.blocks(wrong)
    assert (cells["wrong"].sum(), cells["elements"].sum()) == (wrong.sum(), wrong.size)
    assert len(cells) <= 24 * 24
