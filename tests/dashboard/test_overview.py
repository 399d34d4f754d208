from page_helpers import links, text
from store_helpers import SMALL, WIDE, add_fixed_collision, add_run, finding, verdict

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
    shown = text(visit(""))
    rows = ["ort@0.4.0 cpu ✖ 2 new ▲ 1 known", "ort@0.5.0 cpu ▲ 1 known ✔ 2 fixed", "reference cpu ✔ none"]
    assert sorted(rows, key=shown.index) == rows
    assert shown.index("Wrong result in Mul") < shown.index("The sum overflows.")
    assert "is wrong" not in shown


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
        rows = [verdict("Add/a", status)] if status else [verdict("Mul/a")]
        add_run(store, f"n{night}", rows, found, night=night, finished=bool(status))
    overview = visit("")
    assert "✖ new Wrong result in Add Add-1 · mismatch · Add/a provider ort@0.5.0 since 2025-03-03" in text(
        overview
    )
    assert "run=n5" in links(overview, "finding")["Wrong result in Add"]


def test_a_run_that_is_red_without_a_finding_does_not_look_green(store, visit):
    add_run(store, "r", [verdict("Add/a", expected=False), verdict("Add/b")], night=0)
    cases = visit(links(visit(""), "cases")["✖ 1 unexpected result"])
    assert cases.dataframe[0].value["Outcome"].tolist() == ["✖ unexpected"]


def test_it_leads_to_a_fixed_finding_and_to_the_comparison(store, visit):
    add_fixed_collision(store)
    overview = visit("")
    shown = text(visit(links(overview, "finding")["Cache-key collision in DequantizeLinear"]))
    assert f"Run before it {SMALL} Victim {WIDE}" in shown
    assert "First bad version 0.4.0 Fixed in ✔ 0.5.0" in shown
    compared = text(visit(links(overview, "compare")["ort@0.4.0"]))
    assert "✔ fixed cases that pass: 1 of 1 Cache-key collision" in compared
