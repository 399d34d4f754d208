"""Turns a stored finding into files that reproduce it without gpuconform."""

import json
import re
import shlex
from pathlib import Path

import jinja2

from gpuconform.core.errors import BadInput
from gpuconform.store import evidence
from gpuconform.store.files import Row
from gpuconform.targets import registry

_HERE = Path(__file__).parent


def files(finding: Row) -> dict[str, bytes]:
    """By their paths within the reproduction's folder."""
    if not finding["evidence"]:
        raise BadInput(
            f"{finding['finding_id']} is too large or has external data; replay it: {finding['replay']}"
        )
    stored, target = evidence.files_in(finding["evidence"]), finding["target"]
    title = f"{finding['kind']} on {target}: {finding['summary']}"
    is_installed = registry.is_installed(target)
    own = registry.resolve(target).reproduction(evidence.unpack(stored), title) if is_installed else {}
    arguments = shlex.split(finding["replay"])[1:]
    scripts = {"repro.py": _render("replay.py.jinja", arguments=[*arguments, "--no-expectations"]), **own}
    report = _render("report.md.jinja", finding=finding, trial=json.loads(stored["trial.json"]), files=own)
    return stored | scripts | {"README.md": report}


def archive(finding: Row) -> bytes:
    folder = re.sub(r"[^\w-]", "_", finding["finding_id"])
    return evidence.zipped({f"{folder}/{name}": data for name, data in files(finding).items()})


def _fence_for(text: object) -> str:
    return "`" * (max(map(len, re.findall("`+", str(text))), default=0) + 1)


def _inline(text: object) -> str:
    """Markdown code, in which nothing from a model or a runtime can take effect."""
    flat = " ".join(str(text).split())
    fence, gap = _fence_for(flat), " " if "`" in flat else ""
    return f"{fence}{gap}{flat}{gap}{fence}"


def _block(text: object, language: str = "text") -> str:
    fence = _fence_for(text).ljust(3, "`")
    return f"{fence}{language}\n{str(text).strip()}\n{fence}"


def _render(template: str, **values: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(inline=_inline, code=_block, literal=repr)
    return environment.get_template(template).render(values).encode()
