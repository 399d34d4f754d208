"""The pure function from a spec to WGSL."""

import functools
import re
from pathlib import Path

import jinja2

from gpuconform_ref import dtypes
from gpuconform_ref.features import FEATURES
from gpuconform_ref.runtime.spec import ShaderSpec
from gpuconform_ref.runtime.walk import MAX_AXES

_PACKAGE = Path(__file__).parent.parent
_FUNCTION = re.compile(r"^fn (\w+)\((?:[^\n]*\}$|.*?^\}$)", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"\b(\w+)\(")

TEMPLATES = jinja2.FileSystemLoader(_PACKAGE)


def render(spec: ShaderSpec, templates: jinja2.BaseLoader = TEMPLATES) -> str:
    return _render(spec, repr(spec), templates)


@functools.lru_cache(maxsize=1024)
def _render(spec: ShaderSpec, spelt: str, templates: jinja2.BaseLoader) -> str:
    """`spelt` names every field, so specs that only compare equal still get texts of their own."""
    used = [*spec.kernel.features, *("f16" for operand in spec.operands if operand.native_f16)]
    directives = {FEATURES[name].directive for name in used} - {None}
    if spec.dialect == "wgpu":
        directives.discard("subgroups")
    source = (
        environment_of(templates)
        .get_template("runtime/wgsl/shader.wgsl")
        .render(
            {operand.name: operand.dtype for operand in spec.operands},
            spec=spec,
            k=spec.kernel,
            directives=sorted(map(str, directives)),
        )
    )
    return _link(source, _library(templates))


@functools.cache
def environment_of(templates: jinja2.BaseLoader) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=templates,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(MAX_AXES=MAX_AXES, dtypes=dtypes)
    return environment


@functools.cache
def _library(templates: jinja2.BaseLoader) -> dict[str, str]:
    """The functions under `scalar/`, which any kernel may call without an include."""
    names = [f"scalar/{path.name}" for path in sorted(_PACKAGE.glob("scalar/*.wgsl"))]
    text = "\n".join(environment_of(templates).get_template(name).render() for name in names)
    return {match[1]: match[0] for match in _FUNCTION.finditer(text)}


def _link(source: str, library: dict[str, str]) -> str:
    """Append only what is called, and drop unused accessors: compile time follows the source's length."""
    own = {match[1]: match[0] for match in _FUNCTION.finditer(source)}
    functions = library | own
    reached = ["main"]
    for name in reached:
        calls = dict.fromkeys(_CALL.findall(functions[name]))
        reached += [call for call in calls if call in functions and call not in reached]
    kept = _FUNCTION.sub(lambda match: match[0] if match[1] in reached else "", source)
    linked = "\n\n".join([kept, *(library[name] for name in reached if name not in own)])
    return re.sub(r"\n{3,}", "\n\n", linked).strip() + "\n"
