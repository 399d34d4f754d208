"""What the manual says of the code, where that can be looked up."""

import re
import tomllib

import pytest

from gpuconform.analysis import known
from gpuconform.app.nightly import matrix
from gpuconform.core.status import Status
from gpuconform.store.schema import SCHEMAS
from gpuconform_dashboard import frame
from manual_helpers import FENCED, PAGES, ROOT, blocks, generate, name_of, read

every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_generated_tables_are_current(page):
    assert generate.current(read(page)) == read(page), "run: python docs/generate.py"


@every_page
def test_links_lead_somewhere(page):
    prose = re.sub("`[^`]*`", "", FENCED.sub("", read(page)))
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors(linked), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in read("README.md")
    ] == []


@every_page
def test_commands_have_the_options_that_a_page_gives_them(page):
    commands = generate.subcommands()
    code = [block.text.replace("\\\n", "") for block in blocks(page)]
    code += re.findall("`([^`]*)`", FENCED.sub("", read(page)))
    for name, rest in re.findall(r"(?:^|[$(] ?|  )gpuconform ([a-z]+)([^#|$)\n]*)", "\n".join(code), re.M):
        flags = set(re.findall(r"(?<= )--?[a-z][\w-]*", rest))
        assert flags <= commands[name]._option_string_actions.keys(), f"gpuconform {name}{rest}"


@every_page
def test_quoted_code_is_the_real_code(page):
    for block in blocks(page):
        assert "/" not in block.file_name or block.text in read(block.file_name), block.file_name


@pytest.mark.parametrize("page", ["docs/expectations.md", "docs/fuzz.md"])
def test_examples_of_expectations_are_valid(page):
    files = [tomllib.loads(block.text) for block in blocks(page) if block.language == "toml"]
    assert list(map(known.KnownFile.model_validate, files))


def test_the_example_matrix_has_the_cells_that_the_page_says(tmp_path):
    [example] = [block.text for block in blocks("docs/nightly.md") if "shards = " in block.text]
    (tmp_path / "matrix.toml").write_text(example, encoding="utf-8")
    jobs = matrix.read(tmp_path / "matrix.toml")
    cells = [cell.name for job in jobs for cell in job.cells]
    assert f"{len(jobs)} jobs and {len(cells)} cells" in read("docs/nightly.md")
    assert any(f"`{cell}`" in read("docs/nightly.md") for cell in cells)


NAMES = {
    "docs/store.md": {c for name in ("runs", "results", "findings") for c in SCHEMAS[name].names} - {*Status},
    "docs/nightly.md": matrix._Entry.model_fields,
    "docs/dashboard.md": frame.PAGES,
    "docs/expectations.md": {
        *(key for table in (known.Fault, known.Failure, known.Unsupported) for key in table.model_fields),
        *known.KnownFile.model_fields.keys() - {"failure", "unsupported"},
    },
}


@pytest.mark.parametrize("page", NAMES)
def test_every_column_key_and_view_is_described(page):
    assert [name for name in NAMES[page] if f"`{name}`" not in read(page)] == []
