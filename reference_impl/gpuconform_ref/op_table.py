"""Prints docs/ops.md."""

from collections import defaultdict
from collections.abc import Iterable

import onnx

from gpuconform_ref.functions import Schema
from gpuconform_ref.ops import all_ops

_INTRODUCTION = """\
# The reference's ops

`python -m gpuconform_ref.op_table > docs/ops.md` writes this page from the registry.

Tensors may be f32, f16, bf16, bool, or integers of 2 to 64 bits. Weights and inputs may also be float8e4m3fn
or float4e2m1, but no result. Other types, sequences and random numbers are `unsupported`, as is any op that
is not listed here.
"""
_BODIES = """\
## Through function bodies

These have no code of their own. They run as the graph of other ops that their ONNX schema gives.
"""


def page() -> str:
    by_module = defaultdict(list)
    for (domain, name), function in all_ops().items():
        by_module[function.__module__.rpartition(".")[2], domain or "ai.onnx"].append(name)
    by_domain = defaultdict(list)
    for schema in filter(_runs_through_body, onnx.defs.get_all_schemas()):
        by_domain[schema.domain or "ai.onnx"].append(schema.name)
    lines = [
        _INTRODUCTION,
        f"## Implemented directly\n\n{len(all_ops())} ops, by their module under `gpuconform_ref/ops/`.\n",
        "| Module | Domain | Ops |\n|---|---|---|",
        *(f"| `{key[0]}` | {key[1]} | {_listed(names)} |" for key, names in sorted(by_module.items())),
        f"\n{_BODIES}",
        "| Domain | Ops |\n|---|---|",
        *(f"| {domain} | {_listed(names)} |" for domain, names in sorted(by_domain.items())),
    ]
    return "\n".join(lines)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def _runs_through_body(schema: Schema) -> bool:
    has_body = schema.has_function or schema.has_context_dependent_function
    takes_tensors = all(any(name.startswith("tensor") for name in x.types) for x in schema.inputs)
    is_ours = (schema.domain, schema.name) in all_ops()
    return bool(has_body and takes_tensors and not is_ours and not schema.non_deterministic)


if __name__ == "__main__":
    print(page())
