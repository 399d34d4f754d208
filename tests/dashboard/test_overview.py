import pytest

from gpuconform.core.finding import WORSE
from gpuconform.core.selection import Selection
from page_helpers import links, rows, text
from store_helpers import SMALL, WIDE, add_fixed_collision, add_run, finding, signature, verdict

KNOWN = {"expected": True, "reason": "The sum overflows.", "blame": "limit", "link": "https://example.org/1"}


def add_three_targets(store):
    known = verdict("Add/a", "mismatch", expected=True)
    add_run(store, "r", [verdict("Add/a")], night=0, target="reference")
    findings = [finding("overflow", "Add/a", **KNOWN), finding("Mul-1", "Mul/a"), finding("Sub-1", "Sub/a")]
    failures = [verdict("Mul/a", "mismatch"), verdict("Sub/a", "mismatch")]
    add_run(store, "old", [known, *failures], findings, night=1, target="ort@0.4.0")
    add_run(store, "new", [known, verdict("Mul/a"), verdict("Sub/a")], findings[:1], night=2)


def test_each_target_has_its_new_known_and_fixed_faults_and_the_worst_comes_first(store, visit):
    add_three_targets(store)
    assert [list(row.values())[:3] for row in rows(visit(""))] == [
        ["ort@0.4.0", "✖ 2 new ▲ 1 known", "Wrong result in Mul Mul-1 · mismatch · Mul/a"],
        ["ort@0.5.0", "▲ 1 known ✔ 2 fixed", "The sum overflows. overflow · mismatch · Add/a"],
        ["reference", "✔ none", ""],
    ]


def test_every_figure_leads_to_as_many_faults(store, visit):
    add_three_targets(store)
    figures = links(visit(""), "faults")
    assert {
        "2 ✖ new faults",
        "1 ▲ known faults",
        "2 ✔ fixed faults",
        "✖ 2 new",
        "✔ 2 fixed",
    } <= figures.keys()
    for label, address in figures.items():
        [count] = filter(str.isdecimal, label.split())
        assert f" {count} in all " in f" {text(visit(address))}"


def test_a_fault_is_listed_with_every_target_that_has_it(store, visit):
    add_three_targets(store)
    shown = text(visit("page=faults&of=latest&blame=limit"))
    assert shown.endswith("limit report ort@0.4.0 since 2025-03-02 cpu ort@0.5.0 since 2025-03-03 cpu")


def test_an_open_fault_has_the_night_on_which_it_began(store, visit):
    for night, status in enumerate(["mismatch", "pass", "mismatch", None, "mismatch", "mismatch"]):
        found = [finding("Add-1", "Add/a")] if status == "mismatch" else []
        verdicts = [verdict("Add/a", status)] if status else [verdict("Mul/a")]
        add_run(store, f"n{night}", verdicts, found, night=night, finished=bool(status))
    overview = visit("")
    assert "Add-1 · mismatch · Add/a ✖ new provider ort@0.5.0 since 2025-03-03" in text(overview)
    assert "run=n5" in links(overview, "finding")["Wrong result in Add"]


def test_a_run_that_is_red_without_a_finding_does_not_look_green(store, visit):
    add_run(store, "r", [verdict("Add/a", expected=False), verdict("Add/b")], night=0)
    cases = visit(links(visit(""), "cases")["✖ 1 unexpected result"])
    assert [row["Verdict"] for row in rows(cases)] == ["✖ pass unexpected"]


def test_it_leads_to_a_fixed_finding_and_to_the_comparison(store, visit):
    add_fixed_collision(store)
    overview = visit("")
    shown = text(visit(links(overview, "finding")["Cache-key collision in DequantizeLinear"]))
    assert f"Run before it {SMALL} Victim {WIDE}" in shown
    assert "Fixed in ✔ 0.5.0" in shown
    compared = text(visit(links(overview, "compare")["2025-03-02 02:00"]))
    assert f"{WIDE} ✔ fixed cases that pass: 1 of 1" in compared


def add_regression(store, **more):
    failing = [verdict("Add/a", "mismatch"), verdict("Add/b", "mismatch"), verdict("Mul/a")]
    add_run(store, "broken", failing, [finding("Add-1", "Add/a", "Add/b")], night=0, **more)


@pytest.mark.parametrize(
    ("cases", "later"),
    [
        (["Mul/a"], {"finished": False}),
        (["Mul/a"], {"shard": "1/2"}),
        (["Mul/a"], {"selection": Selection(op=("Mul",))}),
        (["Add/a"], {"profile": "quick"}),
        (["Add/a"], {"selection": Selection(replay=("Add/a",))}),
        (["Mul/a"], {"seed": 2}),
        (["Add/a", "Add/b"], {"selection": Selection(option=("preferredLayout=NCHW",))}),
        (["Add/a", "Add/b"], {"adapter": "gpu", "environment": "gpu"}),
        (["net"], {"selection": Selection(cases="net", case="net")}),
    ],
)
def test_a_fault_stays_open_until_all_its_cases_have_run_again(store, visit, cases, later):
    add_regression(store)
    for night in (1, 2, 3):
        add_run(store, f"later{night}", list(map(verdict, cases)), night=night, **later)
    [row] = rows(visit(""))
    assert row["Faults"].startswith("✖ 1 new")


@pytest.mark.parametrize("repair", [{}, {"selection": Selection(op=("Add",))}, {"profile": "quick"}])
def test_a_repaired_fault_is_fixed_and_says_in_which_run(store, visit, repair):
    build = {"target": "ort@/build", "version": "0.5.0"}
    add_regression(store, build="b40c", **build)
    for night in (1, 2, 3):
        add_run(
            store,
            f"r{night}",
            [verdict("Add/a"), verdict("Add/b")],
            night=night,
            build="600d",
            **build,
            **repair,
        )
    overview = visit("")
    assert rows(overview)[0]["Faults"] == "✔ 1 fixed"
    assert "ort@/build (build 600d) fixed in the run of 2025-03-02 02:00" in text(overview)
    assert "State ✔ fixed" in text(visit("page=finding&id=Add-1"))


@pytest.mark.parametrize(
    ("differs", "faults"), [("", "▲ 1 known"), ("it is listed for ort==0.4.0", "✖ 1 new")]
)
def test_new_means_not_listed_even_in_a_run_that_ignores_the_list(store, visit, differs, faults):
    found = finding("overflow", "Graph/a", reason="The sum overflows.", differs=differs)
    add_run(
        store, "r", [verdict("Graph/a", "mismatch")], [found], night=0, profile="fuzz", expectations=False
    )
    assert rows(visit(""))[0]["Faults"] == faults


@pytest.mark.parametrize("replayed_as", [{"finding_id": "overflow"}, {"finding_id": "Add-1"}])
def test_reproducing_a_known_fault_neither_makes_it_new_nor_erases_its_fix(store, visit, replayed_as):
    known = [verdict("Add/a", "mismatch", expected=True)], [finding("overflow", "Add/a", **KNOWN)]
    add_run(store, "old", *known, night=0, target="ort@0.4.0")
    add_run(store, "new", [verdict("Add/a")], night=1)
    replay = {"selection": Selection(replay=("Add/a",)), "expectations": False, "target": "ort@0.4.0"}
    add_run(
        store,
        "replay",
        [verdict("Add/a", "mismatch")],
        [finding("", "Add/a") | replayed_as],
        night=2,
        **replay,
    )
    assert [row["Faults"] for row in rows(visit(""))] == ["▲ 1 known", "✔ 1 fixed"]
    shown = text(visit("page=finding&id=overflow"))
    assert ("State ▲ known" in shown, "Fixed in ✔ 0.5.0" in shown) == (True, True)


def test_a_narrow_run_cannot_excuse_what_a_wide_one_found_unlisted(store, visit):
    add_regression(store)
    listed = [verdict("Add/a", "mismatch", expected=True)], [finding("Add-1", "Add/a", **KNOWN)]
    add_run(store, "narrow", *listed, night=1, profile="quick")
    assert rows(visit(""))[0]["Faults"] == "✖ 1 new"


@pytest.mark.parametrize("later", [{"selection": Selection(hunt=True)}, {"profile": "quick"}])
def test_a_run_that_excuses_one_of_its_cases_does_not_close_a_fault(store, visit, later):
    add_regression(store)
    verdicts = [verdict("Add/a", "mismatch", expected=True), *[verdict("Add/b")] * ("selection" in later)]
    found = [finding("overflow", "Add/a", **KNOWN)] * ("profile" in later)
    add_run(store, "later", verdicts, found, night=1, **later)
    assert rows(visit(""))[0]["Faults"].startswith("✖ 1 new")


def test_a_checked_model_that_passes_again_fixes_the_finding_of_its_node(store, visit):
    selection = Selection(cases="net", models=("net",))
    failing = [verdict("net", "mismatch"), verdict("net node 3", "mismatch")]
    add_run(store, "a", failing, [finding("Conv-1", "net node 3", "net")], night=0, selection=selection)
    add_run(store, "b", [verdict("net")], night=1, selection=selection)
    assert rows(visit(""))[0]["Faults"] == "✔ 1 fixed"


def test_a_known_fault_that_a_build_makes_worse_is_new_since_that_build(store, visit):
    for night, build in enumerate(["600d", "600e", "b40c", "b40d"]):
        listed = build.startswith("6")
        failing = verdict(
            "Add/a", "mismatch", expected=listed, signature=signature(size=1.0 if listed else 9.0)
        )
        state = {} if listed else {"expected": False, "differs": f"{WORSE}: an error of 9"}
        found = finding("overflow", "Add/a", **KNOWN | state)
        add_run(store, build, [failing], [found], night=night, target="ort@/build", build=build)
    overview = visit("")
    assert "ort@/build (build b40c) since 2025-03-03" in text(overview)
    page = visit(links(overview, "finding")["Wrong result in Add, worse than a known fault"])
    assert "New since ✖ build b40c" in text(page)
    compared = visit(links(page, "compare")["2025-03-03 02:00"])
    assert "1 case broke ort@/build: build 600e → build b40c" in text(compared)
    assert rows(compared)[0]["Change"] == "✖ worse it is worse: an error of 9"
