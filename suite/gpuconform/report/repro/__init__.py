"""Turns a stored finding into files that reproduce it without gpuconform."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import jinja2
import onnx

from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.status import Status
from gpuconform.report.repro import typed_outputs
from gpuconform.store import evidence, rows
from gpuconform.store.files import Row
from gpuconform.targets import registry
from gpuconform.targets.steps import StoredStep, steps_of

_HERE = Path(__file__).parent
_GRAPHS_SHOWN, _GRAPH_CHARACTERS = 3, 2000


def files(finding: Row) -> dict[str, bytes]:
    """By their paths within the reproduction's folder."""
    if not finding["evidence"]:
        raise BadInput(
            f"{finding['finding_id']} is too large or has external data; replay it: {finding['replay']}"
        )
    stored = typed_outputs.declared(evidence.unpack(evidence.files_in(finding["evidence"])))
    name = finding["target"]
    target = registry.resolve(name) if registry.is_installed(name) else None
    title = f"{finding['kind']} on {name}: {finding['summary']}"
    # The output is right despite a hazard, so only a replay in the simulator shows it.
    own = target.reproduction(stored, title) if target and stored.status != Status.HAZARD else {}
    arguments = shlex.split(finding["replay"])[1:]
    ignoring_known = ["--no-expectations"] if Status(stored.status).fails else []
    replay = _render("replay.py.jinja", arguments=[*arguments, *ignoring_known])
    steps = steps_of(stored)
    script = own.get("repro.py", b"").decode()
    shaders = dict(_shader_files(finding))
    report = _render(
        "report.md.jinja",
        finding=finding,
        evidence=stored,
        steps=[step.name for step in steps],
        graphs={step.load.model: _graph(step) for step in steps[-_GRAPHS_SHOWN:]},
        changes=_changes(finding["trigger"][-1]),
        files=own,
        shaders=shaders,
        source_hint=target.source_hint if target else "",
        script="" if re.search(r"step_\d+/", script) else script,
        form=target.issue_form(stored) if target else {},
    )
    return evidence.files_of(stored) | shaders | {"repro.py": replay, **own, "README.md": report}


def _shader_files(finding: Row) -> Iterator[tuple[str, bytes]]:
    for number, shader in enumerate(finding.get("shaders") or []):
        header = "".join(f"// {one_line(dispatch, 4000)}\n" for dispatch in shader["dispatches"])
        name = re.sub(r"\W", "_", shader["kernel"])
        yield f"kernels/{number}_{name}.wgsl", f"{header}{shader['source']}".encode()


def _graph(step: StoredStep) -> str:
    return rows.graph_text(onnx.load_model_from_string(step.source).graph)[:_GRAPH_CHARACTERS]


def _changes(step: str) -> str:
    """What sets a case apart from its family's base point, or else its name."""
    return step if " & " in step else step.partition(":")[2] or step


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
