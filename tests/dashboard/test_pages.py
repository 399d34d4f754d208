import ast
import csv
import io
import json
import re
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pandas as pd
import pytest

from gpuconform import cli
from gpuconform.core.selection import Selection
from gpuconform_dashboard import fault_list, opening, server, tables
from gpuconform_dashboard.frame import PAGES
from page_helpers import links, rows, source, tab, text
from store_helpers import FIRST_NIGHT, add_fixed_collision, add_run, collision, finding, verdict


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"finding"}))
def test_an_empty_store_shows_the_command_that_fills_it(store, visit, page):
    store.create()
    mutants = ["mutants --target ort", "mutants --target reference"]
    commands = {"coverage": ["coverage"], "mutants": mutants, "models": ["check MODEL.onnx"]}.get(
        page, ["run"]
    )
    shown = visit(f"page={page}").code[0].value
    assert shown.splitlines() == [f"gpuconform {command} --store {store.name}" for command in commands]


def test_a_mistyped_store_is_not_an_empty_one(store, visit, tmp_path, capsys):
    assert f"{store.name} does not exist" in text(visit(""))
    for location, problem in ((store.name, "does not exist"), (tmp_path, "is not a store")):
        assert cli.main(["dashboard", "--store", str(location), "--port", "0"]) == 2
        assert problem in capsys.readouterr().err


def test_each_figure_of_a_cell_leads_to_as_many_verdicts(store, visit):
    verdicts = [verdict("Add/a", "crash"), verdict("Add/a:n=1"), verdict("Add/b", "unsupported")]
    verdicts += [verdict(f"Add/known:n={n}", "mismatch", expected=True) for n in range(2)]
    add_run(store, "r", [*verdicts, verdict("Add/a", mode="novel"), verdict("Addition/a")], night=0)
    matrix = visit("page=matrix")
    assert "Op cold novel Add ✖ 1 ▲ 2 of 5 ✔ 1 of 1" in text(matrix)
    for label, address in links(matrix, "cases").items():
        assert len(rows(visit(address))) == int(label.split()[1])
    assert len(rows(visit("page=cases&outcome=failing"))) == 3


def test_versions_are_set_side_by_side_on_one_adapter_and_it_is_named(store, visit):
    for night, (target, adapter) in enumerate(
        [("0.3", "h200"), ("0.4", "cpu"), ("0.4", "h200"), ("0.5", "cpu")]
    ):
        add_run(
            store,
            f"r{night}",
            [verdict("Add/a")],
            night=night,
            target=f"ort@{target}",
            environment=adapter,
            adapter=adapter,
        )
    assert re.findall(r"(0\.\d) (\w+) 2025", text(visit("page=matrix&by=version"))) == [
        ("0.3", "h200"),
        ("0.4", "cpu"),
        ("0.5", "cpu"),
    ]


def test_a_case_has_an_exact_link_and_a_history(store, visit):
    add_run(store, "a", [verdict("Add/a")], night=0, target="ort@0.4.0")
    add_run(store, "b", [verdict("Mul/a")], night=1)
    add_run(store, "c", [verdict("Add/a", "crash"), verdict("Add/a:n=1")], night=2)
    case = visit(links(visit("page=cases"), "cases")["Add/a"])
    assert [row["Verdict"] for row in rows(case)] == ["✖ crash unexpected"]
    assert re.findall(r"cpu (✖ 1 crash|not run|✔ 1 pass)", text(case)) == ["✖ 1 crash", "not run", "✔ 1 pass"]


def test_verdicts_come_in_pages_with_their_total(store, visit):
    add_run(store, "r", [verdict(f"Add/{n:04}") for n in range(1200)], night=0)
    last = visit("page=cases&verdicts_page=99")
    assert "1,101 to 1,200 of 1,200" in text(last)
    assert rows(last)[-1]["Case"].startswith("Add/1199")
    last.text_input("contains").input("/11")
    last.button[1].click().run()
    assert "100 in all" in text(last)
    assert "verdicts_page" not in last.query_params
    assert last.get("download_button")[0].proto.label == "Download all 100 as CSV"


@pytest.mark.parametrize("page", ["cases", "runs", "faults&of=latest", "compare", "timings"])
def test_the_search_finds_a_row_by_each_word_that_it_shows(store, visit, page):
    odd = "Add/a:n=1,shape=2x3"
    add_run(store, "first", [verdict(odd), verdict("Mul/b")], night=0)
    found = [
        finding("Add-1", odd, blame="driver"),
        finding("Mul-1", "Mul/b", kind="crash", statuses=["crash"]),
    ]
    failing = [verdict(odd, "mismatch", finding_id="Add-1"), verdict("Mul/b", "crash")]
    add_run(store, "second", failing, found, night=1)
    first, _ = rows(visit(f"page={page}"))
    words = " ".join(word for cell in first.values() for word in cell.split() if word not in "✖▲✔○·")
    assert rows(visit(f"page={page}&contains={quote(words.upper())}")) == [first]
    assert "Nothing matches." in text(visit(f"page={page}&contains=nowhere"))


def test_a_heading_sorts_its_column(store, visit):
    for night, count in enumerate([10, 9, 100]):
        add_run(store, f"r{night}", [verdict(f"Add/{n}") for n in range(count)], night=night)
    rising = visit(links(visit("page=runs"), "runs")["Passes"])
    falling = visit(links(rising, "runs")["Passes ↑"])
    assert [[row["Passes"] for row in rows(page)] for page in (rising, falling)] == [
        ["9", "10", "100"],
        ["100", "10", "9"],
    ]


def test_a_comparison_is_green_only_if_all_is_well_and_its_pickers_say_what_each_run_was(store, visit):
    failing = [verdict("Add/a", "mismatch")], [finding("Add-1", "Add/a")]
    add_run(store, "check", [verdict("net")], night=0, selection=Selection(cases="net", case="net"))
    add_run(store, "a", *failing, night=1, profile="quick", selection=Selection(op=("Add",)))
    add_run(store, "b", *failing, night=2, profile="quick", selection=Selection(op=("Add",)))
    page = visit("page=compare")
    assert text(page).startswith("▲ Nothing broke, but 1 new fault is open")
    assert rows(page)[0]["Change"] == "✖ still failing no expectation lists it"
    assert page.selectbox("b").options[1:] == [
        "Mar 02 02:00 · ort 0.5.0 · quick profile; op Add · a",
        "Mar 01 02:00 · ort 0.5.0 · check net · check",
    ]


def test_exported_text_stays_text_in_a_spreadsheet():
    risky = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1", "1e5", "3-4", "'a"]
    frame = pd.DataFrame({"text": [*risky, 'Add/a,"é"\n=1', None], "number": -1.5, "none": None})
    _, *lines = csv.reader(io.StringIO(tables.as_csv(frame).decode("utf-8-sig"), newline=""))
    assert [row[0] for row in lines] == [*(f"'{cell}" for cell in risky), 'Add/a,"é"\n=1', ""]
    assert {row[1] for row in lines} == {"-1.5"}


def test_a_target_can_be_chosen_alone(store, visit):
    add_fixed_collision(store)
    cases = visit("page=cases&target=ort@0.4.0")
    assert (cases.selectbox("run").value, len(rows(cases))) == ("old", 4)
    assert "⚠" not in text(cases)


def test_the_url_holds_the_view(store, visit):
    add_fixed_collision(store)
    matrix = visit("page=matrix&target=ort@0.4.0")
    assert matrix.query_params.keys() == {"page", "target"}
    matrix.selectbox("mode").select("paired").run()
    assert (matrix.query_params["run"], matrix.query_params["mode"]) == ("old", "paired")
    assert len(rows(visit(tab(matrix, "Cases")))) == 2
    assert "run=old" in tab(visit(tab(matrix, "Overview")), "Timings")
    matrix.selectbox("target").select("ort@0.5.0").run()
    assert (matrix.query_params["run"], matrix.query_params["mode"]) == ("new", "paired")
    assert text(matrix) == "Nothing matches."


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("page=x", "unknown page"),
        ("page=finding&id=x", "no finding"),
        ("page=matrix&run=x", "Run x is not here"),
        ("page=compare&a=new&b=new", "both sides"),
        ("page=compare&a=new&b=cut", "is not whole"),
        ("page=compare&b=new", "Choose the earlier run"),
    ],
)
def test_a_wrong_url_says_so(store, visit, address, message):
    add_fixed_collision(store)
    add_run(store, "cut", [verdict("Add/a")], night=2, finished=False)
    shown = text(visit(address))
    assert message in shown
    assert "Nothing broke" not in shown


def add_coverage(store, run_id, exercised, name="Add"):
    ops = [(name, ["f16", "f32"], ["f32"], 5), ("Mul", ["f32"], exercised, len(exercised))]
    verdicts = [dict(zip(("op", "types", "exercised_types", "cases"), op, strict=True)) for op in ops]
    store.write(
        "coverage", run_id, "all", [{"run_id": run_id, "target": "ort@0.5.0"} | row for row in verdicts]
    )


def add_mutants(store, name="Add", fates=(True,)):
    shared = {"run_id": "m", "started_at": FIRST_NIGHT, "fault_class": "key", "mutant": name}
    store.write("mutants", "m", "all", [shared | {"caught": fate} for fate in fates])


@pytest.mark.parametrize("narrow", [{"selection": Selection(op=("Add",))}, {"profile": "quick"}])
def test_coverage_is_of_the_widest_run_and_a_narrow_one_says_so(store, visit, narrow):
    add_run(store, "narrow", [verdict("Add/a")], night=1, **narrow)
    add_coverage(store, "narrow", [])
    page = visit("page=coverage", f"{store.name}/")
    assert "its gaps are not the suite's" in text(page)
    assert "1 of 2 ○ ops exercised 1 of 3 ○ pairs" in text(page)
    assert "✖" not in text(page)
    assert page.code[0].value.startswith("gpuconform run --target ort@0.5.0 --profile full --store ")
    add_run(store, "whole", [verdict("Add/a")], night=0)
    add_coverage(store, "whole", ["f32"])
    assert "full profile Ops and types 2 of 2 ○ ops exercised" in text(visit("page=coverage"))


def test_coverage_gives_the_commands_for_a_target_that_was_not_measured(store, visit):
    add_run(store, "a", [verdict("Add/a")], night=0)
    add_coverage(store, "a", ["f32"])
    add_run(store, "b", [verdict("Add/a")], night=1, target="reference")
    [commands] = visit("page=coverage&target=reference").code
    assert [line.split()[1:4] for line in commands.value.splitlines()] == [
        ["run", "--target", "reference"],
        ["coverage", "--store", store.name],
    ]


@pytest.mark.parametrize(
    ("fates", "tiles"),
    [
        ((True, True, False, None, None), "2 of 3 (66%) ▲ caught by the suite 1 ✖ survived 2 ○ harmless"),
        ((False,), "0 of 1 (0%) ✖ caught by the suite"),
        ((True, None), "1 of 1 (100%) ✔ caught by the suite 0 ○ survived"),
    ],
)
def test_a_score_is_green_only_without_a_survivor_and_a_harmless_mutant_is_none(store, visit, fates, tiles):
    store.create()
    add_mutants(store, fates=fates)
    assert tiles in text(visit("page=mutants"))


def test_a_check_of_an_earlier_release_is_a_report_on_the_model(store, visit):
    selection = Selection(cases="net.onnx", case="net.onnx")
    verdicts = [verdict("net.onnx", "mismatch", cpu_nodes=["Shape /a b"]), verdict("net.onnx", mode="warm")]
    found = finding("Conv-1", "net.onnx", bad_nodes=["/conv"], workaround='{"preferredLayout": "NCHW"}')
    add_run(store, "check", verdicts, [found], night=0, selection=selection)
    add_run(store, "suite", [verdict("Add/a")], night=1)
    report = visit(tab(visit(""), "Models"))
    assert text(report).startswith(
        "net.onnx on ort@0.5.0 : ✖ mismatch The whole model ✖ 1 mismatch cold ✔ 1 pass"
    )
    assert "Bad nodes /conv" in text(report)
    assert "add_provider_for_devices(devices, {'preferredLayout': 'NCHW'})" in report.code[0].value
    assert rows(report) == [{"Op": "Shape", "Node": "/a b"}]
    [address] = links(report, "finding").values()
    assert "Model net.onnx Bad nodes /conv" in text(visit(address))


def test_a_workaround_is_given_as_it_can_be_pasted_and_a_passing_release_is_named(store, visit):
    options = {"optimizationLevel": "basic", "forceCpuNodeNames": "a\nb"}
    ways = {"options": {"workaround": json.dumps(options)}, "release": {"passing_release": "ort@0.6.0"}}
    for night, (run_id, way) in enumerate(ways.items()):
        failing = [verdict("net", "mismatch")], [finding("Conv-1", "net", **way)]
        add_run(store, run_id, *failing, night=night, selection=Selection(cases="net", models=("net",)))
    snippet = visit("page=models&run=options").code[0].value
    constants = [node.value for node in ast.walk(ast.parse(snippet)) if isinstance(node, ast.Constant)]
    assert ("a\nb" in constants, "optimizationLevel" in constants) == (True, False)
    assert "options.graph_optimization_level = " in snippet
    assert "The model passes on ort@0.6.0." in text(visit("page=models&run=release"))


def test_a_step_that_two_cases_share_is_timed_once(store, visit):
    shared = {"mode": "paired", "trial_id": "Add/a & Add/b", "seconds": 2.0}
    add_run(
        store,
        "r",
        [verdict("Add/a", **shared), verdict("Add/b", **shared), verdict("Add/a", seconds=1.0)],
        night=0,
    )
    assert list(rows(visit("page=timings"))[0].values())[:3] == ["Add", "2", "3.00"]


@pytest.mark.parametrize("page", PAGES)
def test_text_from_a_store_stays_text(store, visit, page):
    odd = '<img src="x"> **[a](b)**'
    columns = dict.fromkeys(("summary", "message", "reason", "shader_used", "parameter", "blame"), odd)
    found = collision(**columns, case_ids=[odd], bad_nodes=[odd], link="javascript:void(0)", expected=True)
    shared = {"environment": odd, "adapter": odd, "selection": Selection(cases=odd, case=odd)}
    add_run(store, "a", [verdict(odd)], night=0, **shared)
    add_run(store, "b", [verdict(odd, "state_dependent", message=odd)], [found], night=1, **shared)
    add_coverage(store, "b", [], odd)
    add_mutants(store, odd)
    app = visit(f"page={page}&id=DequantizeLinear-1")
    assert odd in text(app)
    assert not re.search('<img|href="javascript', source(app))
    assert not app.markdown


@pytest.mark.parametrize("page", ["overview", "matrix", "cases", "timings", "compare"])
def test_a_damaged_file_is_named(store, visit, page):
    add_fixed_collision(store)
    Path(store.pieces("results", "new")[0]).write_bytes(b"PAR1")
    assert re.search(r"results/new/\S+parquet is unreadable", text(visit(f"page={page}&a=old")))


def test_a_reader_is_kept_until_the_store_changes(store):
    add_run(store, "a", [verdict("Add/a")], night=0)
    readers = []
    for run_id in ("", "", "b"):
        if run_id:
            add_run(store, run_id, [verdict("Add/a")], night=1)
        server.preload(store.name)
        readers.append(opening.reader_of(store.name))
    assert readers[0] is readers[1]
    assert list(readers[2].runs) == ["a", "b"]


def test_the_pages_do_not_go_on_showing_a_store_that_is_gone(store, visit, monkeypatch):
    def remove_the_store(seconds):
        if not Path(store.root).exists():
            raise InterruptedError
        shutil.rmtree(store.root)

    add_run(store, "a", [verdict("Add/a")], night=0)
    server.preload(store.name)
    monkeypatch.setattr(server, "time", SimpleNamespace(sleep=remove_the_store))
    with pytest.raises(InterruptedError):
        server.follow(store.name)
    assert "does not exist" in text(visit(""))


def test_a_port_that_is_taken_exits_2(store, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert cli.main(["dashboard", "--store", store.name, "--port", str(taken.getsockname()[1])]) == 2
    assert "cannot listen on 127.0.0.1" in capsys.readouterr().err


def test_the_server_reads_a_new_run_before_anyone_asks_for_it(store, monkeypatch):
    def pass_a_night(seconds):
        if store.exists:
            raise InterruptedError
        add_run(store, "a", [verdict("Add/a", "mismatch")], [finding("Add-1", "Add/a")], night=0)

    monkeypatch.setattr(server, "time", SimpleNamespace(sleep=pass_a_night))
    with pytest.raises(InterruptedError):
        server.follow(store.name)
    shutil.rmtree(store.path("findings"))
    [standing] = fault_list.standings(opening.reader_of(store.name))
    assert [fault.row["finding_id"] for fault in standing.faults] == ["Add-1"]


def test_a_pose_has_a_column_of_its_own_and_never_passes_for_hardware(store, visit):
    posed = verdict("Conv/a", "mismatch", toggle="gpu-intel")
    verdicts = [verdict("Conv/a"), verdict("Conv/a", toggle="nchw"), verdict("Add/a"), posed]
    add_run(store, "r", verdicts, [finding("Conv-1", "Conv/a", toggle="gpu-intel")], night=0)
    matrix = visit("page=matrix&by=gpu")
    assert rows(matrix) == [
        {"Op": "Conv", "cpu (real)": "✔ 1 of 1", "gpu-intel (posed)": "✖ 1 of 1"},
        {"Op": "Add", "cpu (real)": "✔ 1 of 1", "gpu-intel (posed)": ""},
    ]
    for address in (links(matrix, "cases")["✖ 1"], "page=finding&id=Conv-1", "page=overview"):
        assert "gpu-intel (posed)" in text(visit(address))


def test_two_runs_of_builds_name_the_kernels_whose_shaders_differ(store, visit):
    for night, norm in enumerate(["aaa", "bbb"]):
        ran = {"kernels": ["Cast", "Norm"], "shader_hashes": ["ccc", norm]}
        only_here = verdict(f"Mul/{night}", kernels=["Mul"], shader_hashes=[norm])
        add_run(store, norm, [verdict("Add/a", **ran), only_here], night=night, target="ort@/lib", build=norm)
    assert "Kernels that changed Norm (1 case) These runs" in text(visit("page=compare"))


def test_a_run_that_is_still_going_leads_to_no_dead_end(store, visit):
    for night, status in enumerate(["pass", "crash", "crash"]):
        add_run(store, f"n{night}", [verdict("Add/a", status)], night=night, finished=night < 2)
    overview = visit("")
    assert "what changed" not in text(overview)
    compared = text(visit(tab(overview, "Compare")))
    assert compared.startswith("⚠ Run n2 is left out, since it is not whole: unfinished. ✖ 1 case broke")
