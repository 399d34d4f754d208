import inspect
import re
from pathlib import Path

from gpuconform_ref import op_table
from gpuconform_ref.ops import all_ops


def test_the_docs_list_the_current_ops():
    written = (Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")
    assert written.strip() == op_table.page(), "run: python -m gpuconform_ref.op_table > docs/ops.md"


def test_the_ops_that_the_manual_shows_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text(encoding="utf-8")
    shown = re.findall(r"```python\n(@op\ndef (\w+).*?)```", page, re.DOTALL)
    assert shown
    for text, name in shown:
        assert text == inspect.getsource(all_ops()["", name])
