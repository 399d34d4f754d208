import numpy as np
import onnx
import pytest

from gpuconform_dashboard import graph_drawing, heat_map
from page_helpers import links, source, text
from store_helpers import WIDE, add_fixed_collision, add_run, collision, evidence, finding, verdict

PAGE = "page=finding&id=DequantizeLinear-1"


def test_every_wrong_element_and_the_whole_message_are_within_reach(store, visit):
    values, message = np.arange(1.0, 1501), "long " * 390 + "end"
    found = collision(evidence=evidence([WIDE], values, values * np.nan), message=message)
    add_run(store, "r", [verdict(WIDE, "state_dependent")], [found], night=0)
    page = visit(f"{PAGE}&output0_page=2")
    assert "1,500 of 1,500 in output 0" in text(page)
    assert page.dataframe[0].value.iloc[-1].tolist() == ["[1499]", "1500.0", "nan", "0.0"]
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


def test_releases_around_a_fault_lead_to_comparisons_from_the_lower_to_the_higher(store, visit):
    for night, version in enumerate(["1.11", "1.8", "1.10", "1.9"]):
        found = [finding("Add-1", "Add/a")] if version in ("1.9", "1.10") else []
        rows = [verdict("Add/a", "mismatch" if found else "pass")]
        add_run(store, version, rows, found, night=night, target=f"web@{version}")
    add_run(store, "other", [verdict("Mul/a")], night=5, target="web@1.12")
    page = visit("page=finding&id=Add-1")
    assert "Releases ✔ 1.8 ✖ 1.9 ✖ 1.10 ✔ 1.11 ○ 1.12" in text(page)
    assert "Last good version ✔ 1.8 First bad version 1.9 Fixed in ✔ 1.11" in text(page)
    assert "1 case broke web@1.8 → web@1.9" in text(visit(links(page, "compare")["✔ 1.8"]))
    assert "Nothing broke web@1.10 → web@1.11" in text(visit(links(page, "compare")["✔ 1.11"]))


def test_a_graph_is_drawn_with_its_names_as_text():
    graph = onnx.parser.parse_graph(
        "g (float[N, 2] x) => (float[?, 2] y) <float k = {3}> { [m] t = Mul(x, k) y = Elu<alpha = 0.5>(t) }"
    )
    graph.input[0].name = graph.node[0].input[0] = '<img src="x"/>\\N'
    dot = graph_drawing.dot(graph, marked={"m"})
    assert [line for line in dot.splitlines() if "->" in line] == [
        "n0 -> n2;",
        "n1 -> n2;",
        "n2 -> n3;",
        "n3 -> n4;",
    ]
    assert all(
        words in dot
        for words in ("float[N, 2]", "float[?, 2]", "float[] = 3.0", "✖ Mul", "alpha = 0.5", "&lt;img")
    )
    assert "<img" not in dot


@pytest.mark.parametrize("shape", [(), (7,), (3, 1000), (5, 100, 3)])
def test_a_heat_map_loses_no_element(shape):
    wrong = np.asarray(np.random.default_rng(0).random(shape) < 0.3)
    cells = heat_map.blocks(wrong)
    assert (cells["wrong"].sum(), cells["elements"].sum()) == (wrong.sum(), wrong.size)
    assert len(cells) <= 24 * 24
