"""Turns a stored finding into files that reproduce it without gpuconform."""

import io
import json
import re
import shlex
import zipfile
from pathlib import Path, PurePosixPath

import jinja2

from gpuconform.errors import BadInput
from gpuconform.store.files import Row

_HERE = Path(__file__).parent
_EVIDENCE_NAME = re.compile(r"trial\.json|step_\d+/(model\.onnx|test_data_set_0/[a-z]+_\d+\.pb)")
_MAX_UNPACKED_BYTES = 1 << 30


def files(finding: Row) -> dict[str, bytes]:
    """By their paths within the reproduction's folder."""
    evidence = _unpacked(finding)
    kind = finding["target"].partition("@")[0]
    if kind == "ort":
        scripts = {"repro.py": (_HERE / "standalone.py").read_bytes()}
    else:
        arguments = [*shlex.split(finding["replay"])[1:], "--no-expectations"]
        scripts = {"repro.py": _render("replay.py.jinja", arguments=arguments)}
    if kind in ("web", "jsep"):
        from gpuconform.repro import page

        scripts |= page.files(finding, evidence)
    report = _render(
        "report.md.jinja", finding=finding, trial=json.loads(evidence["trial.json"]), kind=kind, files=scripts
    )
    return evidence | scripts | {"README.md": report}


def archive(finding: Row) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as zipped:
        folder = PurePosixPath(re.sub(r"[^\w-]", "_", finding["finding_id"]))
        for name, data in files(finding).items():
            zipped.writestr(str(folder / name), data)
    return packed.getvalue()


def _unpacked(finding: Row) -> dict[str, bytes]:
    if not finding["evidence"]:
        raise BadInput(
            f"{finding['finding_id']} is too large or has external data; replay it: {finding['replay']}"
        )
    with zipfile.ZipFile(io.BytesIO(finding["evidence"])) as zipped:
        # A store may come from someone else, so only the names that we write are taken from it.
        entries = [entry for entry in zipped.infolist() if _EVIDENCE_NAME.fullmatch(entry.filename)]
        if sum(entry.file_size for entry in entries) > _MAX_UNPACKED_BYTES:
            raise BadInput(
                f"the evidence of {finding['finding_id']} is larger than any that gpuconform writes"
            )
        return {entry.filename: zipped.read(entry) for entry in entries}


def _fence_for(text: object) -> str:
    return "`" * (max(map(len, re.findall("`+", str(text))), default=0) + 1)


def _inline(text: object) -> str:
    """Markdown code, in which nothing from a model or a runtime can take effect."""
    flat = " ".join(str(text).split())
    fence, gap = _fence_for(flat), " " * ("`" in flat)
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
