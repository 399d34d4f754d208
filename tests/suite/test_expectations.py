import dataclasses
from pathlib import Path

import pytest
from gpuconform.expectations import Expectations, listing
from gpuconform.targets.base import Description

from gpuconform import expectations, targets
from gpuconform.core.errors import BadInput
from gpuconform.core.status import Status
from gpuconform.numerics.compare import Verdict
from suite_helpers import dataset, run_in_process

CLEAN = """[[fault]]
reason = "Add is wrong"
cases = ["Add/*dtype=f16*"]
status = ["mismatch"]
versions = ">=0.4,<0.6"
adapter = "llvmpipe"
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "known.toml").write_bytes(text.encode(encoding))
    return expectations.read(tmp_path / "known.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  \r\n\r\n"),
        CLEAN.replace("fault", "Fault").replace("reason", "REASON").replace("mismatch", " Mismatch "),
        CLEAN.replace('["Add/*dtype=f16*"]', '" Add/*dtype=f16* "'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("cases", "case"), "did you mean cases"),
        (CLEAN.replace("[[fault]]", "[fault]"), r"\[\[fault\]\]"),
        (CLEAN.replace('">=0.4,<0.6"', '"0.5"'), "takes a range"),
        (CLEAN.replace('"mismatch"', '"pass"'), "unknown status"),
        (CLEAN.replace('reason = "Add is wrong"\n', ""), "lacks reason"),
        (CLEAN + "oops", "line 7|end of document"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, text)


def test_an_entry_covers_only_its_cases_versions_and_adapter(tmp_path):
    [fault] = read(tmp_path, CLEAN)
    ort, found = targets.resolve("ort@0.5.0"), Description("0.5.0", "llvmpipe", "Mesa", 8)
    assert fault.applies_to(ort, found)
    assert not fault.applies_to(ort, dataclasses.replace(found, version="0.6.0"))
    assert not fault.applies_to(ort, dataclasses.replace(found, adapter="H100"))
    known = Expectations([fault])
    assert known.covering("Add/broadcast:dtype=f16", "default", Verdict(Status.MISMATCH))
    assert not known.covering("Add/broadcast:dtype=f16", "default", Verdict(Status.CRASH))
    assert not known.covering("Add/broadcast", "default", Verdict(Status.MISMATCH))


def test_an_entry_with_messages_does_not_hide_another_error_of_its_cases(tmp_path):
    entry = '[[fault]]\nreason = "r"\ncases = "Conv/*"\nmessages = ["Dilations should be ?D", "too big"]'
    known = Expectations(read(tmp_path, entry))
    assert known.covering("Conv/line", "default", Verdict(Status.ERROR, "failed: dilations should be 2D."))
    assert not known.covering("Conv/line", "default", Verdict(Status.ERROR, "invalid shader"))


@pytest.mark.parametrize(
    "entry", ['cases = "Add/*"\nwitness = "Add/broadcast:shapes=5~5"', 'cases = "Add/broadcast"']
)
def test_an_unexpected_pass_is_red(tmp_path, entry):
    (tmp_path / "known.toml").write_text(f'[[fault]]\nreason = "long fixed"\n{entry}')
    run = run_in_process(tmp_path, ops=("Add",), modes=("cold",), expectations=(tmp_path / "known.toml",))
    results = dataset(tmp_path, "results")
    assert run.exit_status == 1
    assert results[~results.expected][["status", "message"]].values.tolist() == [
        ["pass", "unexpected pass: long fixed"]
    ]


@pytest.mark.parametrize(
    "path", sorted(Path(expectations.__file__).parent.glob("*.toml")), ids=lambda path: path.name
)
def test_each_shipped_witness_is_a_case_that_its_entry_covers(path):
    for fault in expectations.read(path):
        if trial := fault.witness_trial:
            assert fault.names(trial.steps[-1].cases[-1].id, fault.witness_toggle), fault.reason


def test_the_list_of_findings_is_current():
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert listing.page(page) == page, "run: python -m gpuconform.expectations.listing docs/findings.md"
