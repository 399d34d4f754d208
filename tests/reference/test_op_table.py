from pathlib import Path

from gpuconform_ref import op_table


def test_the_docs_list_the_current_ops():
    written = (Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")
    assert written.strip() == op_table.page(), "run: python -m gpuconform_ref.op_table > docs/ops.md"
