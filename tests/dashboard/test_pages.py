import html
import re
import socket
import sys
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from gpuconform import cli
from gpuconform_dashboard import heat_map
from gpuconform_dashboard.frame import PAGES
from gpuconform_dashboard.server import APP
from store_helpers import FIRST_NIGHT, SMALL, WIDE, add_fixed_collision, add_run, collision, verdict


@pytest.fixture
def visit(store, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(APP), store.name])

    def open_page(address):
        app = AppTest.from_file(APP, default_timeout=60)
        app.query_params.update(parse_qsl(address.removeprefix("?")))
        assert not app.run().exception
        return app

    return open_page


def source(app):
    return "".join(element.proto.body for element in app.get("html"))


def text(app):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", source(app))).split())


def links(app, page):
    return [html.unescape(href) for href in re.findall(rf'href="(\?page={page}&[^"]*)"', source(app))]


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"finding"}))
def test_an_empty_store_shows_the_command_that_fills_it(store, visit, page):
    command = page if page in ("coverage", "mutants") else "run"
    assert visit(f"page={page}").code[0].value == f"gpuconform {command} --store {store.name}"


def test_the_overview_leads_to_a_fixed_finding(store, visit):
    add_fixed_collision(store)
    overview = visit("")
    assert "✔ fixed cases that pass: 1 of 1 DequantizeLinear-1" in text(overview)
    shown = text(visit(links(overview, "finding")[0]))
    assert f"Poisoned by {SMALL} Victim {WIDE}" in shown
    assert "First bad version 0.4.0" in shown
    assert "Fixed in ✔ 0.5.0" in shown
    assert "6 of 8 in output 0" in shown
    assert "2 − let x: vec4<f32> = load(); 2 + let x: f32 = load();" in shown
    assert "✔ fixed cases that pass: 1 of 1 DequantizeLinear-1" in text(visit(links(overview, "compare")[0]))


def test_a_cell_leads_to_its_cases(store, visit):
    add_fixed_collision(store)
    matrix = visit("page=matrix&run=old")
    assert "Op cold paired DequantizeLinear ✔ 2 of 2 ✖ 1 of 2" in text(matrix)
    shown = text(visit(links(matrix, "cases")[1]))
    assert f"✖ state_dependent unexpected {WIDE} paired" in shown
    assert "cold" not in shown


def test_the_url_follows_the_view(store, visit):
    add_fixed_collision(store)
    matrix = visit("page=matrix")
    matrix.selectbox("by").select("version").run()
    assert "DequantizeLinear ✖ 1 of 4 ✔ 2 of 2" in text(matrix)
    assert (matrix.query_params["run"], matrix.query_params["by"]) == ("new", "version")
    matrix.selectbox("run").select("old").run()
    assert matrix.query_params["target"] == "ort@0.4.0"
    assert "⚠" not in text(matrix)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("page=x", "unknown page"),
        ("page=finding&id=x", "no finding"),
        ("page=matrix&run=x", "Run x is not here"),
    ],
)
def test_a_wrong_url_says_so(store, visit, address, message):
    add_fixed_collision(store)
    assert message in text(visit(address))


def add_scores(store, name="Add"):
    ops = [(name, ["f16", "f32"], ["f32"], 5), ("Mul", ["f32"], [], 0)]
    rows = [dict(zip(("op", "types", "exercised_types", "cases"), op, strict=True)) for op in ops]
    store.write("coverage", "c", "all", [{"run_id": "c", "target": "ort"} | row for row in rows])
    shared = {"run_id": "m", "started_at": FIRST_NIGHT, "fault_class": "key", "caught_by_node_tests": False}
    store.write("mutants", "m", "all", [shared | {"mutant": name, "caught": n > 0} for n in range(4)])


def test_coverage_and_mutation_score(store, visit):
    add_scores(store)
    assert "1 of 2 ○ ops exercised 1 of 3 ○ pairs" in text(visit("page=coverage"))
    assert "3 of 4 (75%) ✔ caught by the suite 0 of 4 (0%)" in text(visit("page=mutants"))


@pytest.mark.parametrize("page", PAGES)
def test_text_from_a_store_stays_text(store, visit, page):
    odd = '<img src="x"> **[a](b)**'
    columns = dict.fromkeys(("summary", "message", "reason", "shader_used", "parameter"), odd)
    found = collision(**columns, case_ids=[odd], link="javascript:void(0)", expected=True)
    add_run(store, "a", [verdict(odd)], night=0, environment=odd)
    add_run(store, "b", [verdict(odd, "state_dependent", message=odd)], [found], night=1, environment=odd)
    add_scores(store, odd)
    app = visit(f"page={page}&id=DequantizeLinear-1")
    assert odd in text(app)
    assert not re.search('<img|href="javascript', source(app))
    assert not app.markdown


@pytest.mark.parametrize("page", ["overview", "matrix", "cases", "timings", "compare"])
def test_a_damaged_file_is_named(store, visit, page):
    add_fixed_collision(store)
    Path(store.pieces("results", "new")[0]).write_bytes(b"PAR1")
    assert re.search(r"results/new/\S+parquet is unreadable", text(visit(f"page={page}")))


@pytest.mark.parametrize("shape", [(), (7,), (3, 1000), (5, 100, 3)])
def test_a_heat_map_loses_no_element(shape):
    wrong = np.asarray(np.random.default_rng(0).random(shape) < 0.3)
    cells = heat_map.blocks(wrong)
    assert (cells["wrong"].sum(), cells["elements"].sum()) == (wrong.sum(), wrong.size)
    assert len(cells) <= 24 * 48


def test_a_port_that_is_taken_exits_2(store, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert cli.main(["dashboard", "--store", store.name, "--port", str(taken.getsockname()[1])]) == 2
    assert "cannot listen on 127.0.0.1" in capsys.readouterr().err
