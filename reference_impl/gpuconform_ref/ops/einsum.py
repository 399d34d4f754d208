"""Einsum, as views, sums and one matrix product for each further operand."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.ops.linear import require_one_type
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor

Label = str | int
"""A letter, or an axis under the ellipsis, counted from its end."""

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def arranged(self, *groups: Sequence[Label]) -> Tensor:
        """With one axis for each group of labels."""
        extents = dict(zip(self.labels, self.tensor.shape, strict=True))
        ordered = self.tensor.permute(*(self.labels.index(label) for group in groups for label in group))
        return ordered.reshape(*(math.prod(extents[label] for label in group) for group in groups))


@op
def Einsum(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    operands = [first, *others]
    require_one_type(*operands)
    inputs, output = _parse(equation, [x.rank for x in operands])
    extents: dict[Label, int] = {}
    for x, labels in zip(operands, inputs, strict=True):
        for label, extent in zip(labels, x.shape, strict=True):
            known = extents.get(label, 1)
            require(known in (1, extent) or extent == 1, f"axis {label!r} is both {known} and {extent} long")
            extents[label] = extent if known == 1 else known
    result, *terms = (_diagonal(x, labels, extents) for x, labels in zip(operands, inputs, strict=True))
    while terms:
        term = terms.pop(0)
        needed = {*output, *(label for later in terms for label in later.labels)}
        result = _contract(result, term, needed, extents)
    return cast(_sum_others(result, set(output)).arranged(*([label] for label in output)), first.dtype)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(ranks), f"equation {equation!r} does not have {len(ranks)} operands")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    inputs = [_labels(text, count) for text, count in zip(texts, hidden, strict=True)]
    require(list(map(len, inputs)) == ranks, f"equation {equation!r} does not suit ranks {ranks}")
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(right, max(hidden))
    known = {label for labels in inputs for label in labels}
    require(len(known & set(output)) == len(output), f"output {right!r} repeats a letter or has a new one")
    return inputs, output


def _labels(text: str, hidden: int) -> list[Label]:
    require(_TERM.fullmatch(text), f"{text!r} is not a term of an equation")
    head, ellipsis, tail = text.partition("...")
    return [*head, *range(-hidden if ellipsis else 0, 0), *tail]


def _diagonal(x: Tensor, labels: list[Label], extents: dict[Label, int]) -> Term:
    """A view with one full-length axis for each label: along a diagonal, the strides add up."""
    distinct = len(set(labels))
    require(len(set(zip(labels, x.shape, strict=True))) == distinct, "a diagonal's axes differ in length")
    x = x.expand(*(extents[label] for label in labels))
    strides = dict.fromkeys(labels, 0)
    for label, stride in zip(labels, x.strides, strict=True):
        strides[label] += stride
    return Term(x.view((extents[label] for label in strides), strides.values()), list(strides))


def _sum_others(term: Term, kept: set[Label]) -> Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    if not axes:
        return term
    summed = reduce("sum", term.tensor, axes, keepdims=False, dtype=term.tensor.dtype.computed)
    return Term(summed, [label for label in term.labels if label in kept])


def _contract(a: Term, b: Term, needed: set[Label], extents: dict[Label, int]) -> Term:
    a, b = _sum_others(a, {*needed, *b.labels}), _sum_others(b, {*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    depth = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    product = matmul(
        a.arranged(batch, rows, depth), b.arranged(batch, depth, columns), a.tensor.dtype.computed
    )
    labels = batch + rows + columns
    return Term(product.reshape(*(extents[label] for label in labels)), labels)
