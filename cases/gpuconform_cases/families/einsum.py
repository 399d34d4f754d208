"""Einsum."""

import re

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape

_EQUATIONS = {
    "product": "ij,jk->ik",
    "product-transposed": "ij,jk->ki",
    "rows-by-rows": "ij,kj->ik",
    "implicit": "ij,jk",
    "implicit-sorted": "kj,ji",
    "implicit-transpose": "ji",
    "capitals": "iJ,Jj->ij",
    "implicit-capitals": "ij,jK",
    "spaces": " i j , j k -> i k ",
    "identity": "ij->ij",
    "transpose": "ijk->kij",
    "sum-rows": "ij->j",
    "sum-columns": "ij->i",
    "sum-two-axes": "ijk->j",
    "sum-all": "ij->",
    "diagonal": "ii->i",
    "diagonal-apart": "iji->ij",
    "diagonal-summed": "iij->j",
    "diagonal-of-cube": "iii->i",
    "diagonal-product": "ii,ij->j",
    "trace": "ii->",
    "implicit-trace": "ii",
    "dot": "i,i->",
    "implicit-dot": "i,i",
    "outer": "i,j->ij",
    "elementwise": "ij,ij->ij",
    "by-scalar": ",ij->ij",
    "matrix-vector": "ij,j->i",
    "lone-sums": "ij,kl->ik",
    "two-sums": "ijk,kjl->il",
    "batched": "lij,ljk->lik",
    "attention": "limj,lkmj->lmik",
    "three": "ij,jk,kl->il",
    "bilinear": "li,kij,lj->lk",
    "nine": "i,i,i,i,i,i,i,i,i->i",
}
_OF_HIGH_RANK = {
    "batched": "ijklm,ijkmn->ijkln",
    "transpose": "ijklm->mkijl",
    "sum-inner": "ijklm->ikm",
    "sum-all": "ijklm->",
    "diagonal": "ijkjl->lijk",
    "elementwise": "ijklm,ijklm->ijklm",
    "outer": "ijk,lm->ijklm",
    "by-matrix": "ijklm,mn->ijkln",
    "matrix-first": "ni,ijklm->njklm",
    "three": "ijklm,jn,lo->inkom",
    "rank6": "ijklmn,ijkno->ijklmo",
    "rank7": "ijklmno->onmlkji",
    "ellipsis": "...ijkl,...lm->...ijkm",
}
_WITH_ELLIPSIS = {
    "product": "...ij,...jk->...ik",
    "implicit": "...ij,...jk",
    "trailing": "ij...,jk...->ik...",
    "inside": "i...j,j...->...i",
    "one-sided": "...ij,jk->...ik",
    "diagonal": "...ii->...i",
    "sum": "...i->...",
    "moved": "...i->i...",
}


def _einsum(g: Graph, dtype: str, equation: str, extents: Shape, hidden: tuple[Shape, ...] = ()) -> Value:
    """`extents` are those of i, j, k and so on, in either case, and `hidden` each operand's ellipsis."""
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    shapes = [
        [
            extent
            for label in re.findall(r"\.\.\.|\w", term)
            for extent in (hidden[place] if label == "..." else [extents["ijklmno".index(label.lower())]])
        ]
        for place, term in enumerate(terms)
    ]
    return g.node("Einsum", *(g.input(dtype, shape) for shape in shapes), equation=equation)


@family(
    "Einsum",
    bases=[{"extents": (4, 4, 4, 4, 4), "dtype": "f16", "values": "integers"}],
    dtype=[*sweeps.FLOATS, "i32", "i64"],
    equation=_EQUATIONS,
    extents=[
        (3, 4, 5, 2, 2), (4, 4, 4, 4, 4), (1, 1, 1, 1, 1), (1, 7, 1, 2, 1), (33, 36, 32, 1, 1),
        (2, 2052, 2, 1, 1), (0, 4, 5, 2, 2), (3, 0, 5, 2, 2),
    ],
    values=["normal", "integers", "carry"],
    opset=[21, 12],
)  # fmt: skip
def letters(g: Graph, dtype: str, equation: str, extents: Shape) -> Value:
    return _einsum(g, dtype, equation, extents)


@family(
    "Einsum",
    dtype=sweeps.FLOATS,
    equation=_OF_HIGH_RANK,
    extents=[(2, 3, 2, 4, 3, 2, 2), (2, 2, 2, 2, 2, 2, 2), (1, 3, 1, 4, 8, 4, 1)],
    values=["normal", "integers"],
)
def high_rank(g: Graph, dtype: str, equation: str, extents: Shape) -> Value:
    return _einsum(g, dtype, equation, extents, ((2,), (2,)))


@family(
    "Einsum",
    dtype=sweeps.FLOATS,
    equation=_WITH_ELLIPSIS,
    bases=[{"hidden": ((2, 3), (2, 3))}],
    hidden=[
        ((2,), (2,)),
        ((), ()),
        ((2, 3), (2, 3)),
        ((1,), (2,)),
        ((2,), (1,)),
        ((2, 1), (1, 3)),
        ((2, 2, 3), (2, 2, 3)),
    ],
)
def ellipsis(g: Graph, dtype: str, equation: str, hidden: tuple[Shape, Shape]) -> Value:
    return _einsum(g, dtype, equation, (3, 4, 5), hidden)


@family(
    "Einsum",
    problem={
        "extents-differ": ("ij,jk->ik", [(3, 4), (5, 2)]),
        "rank-differs": ("ij->i", [(3, 4, 5)]),
        "operand-missing": ("ij,jk->ik", [(3, 4)]),
        "unknown-output": ("ij->ik", [(3, 4)]),
        "oblong-diagonal": ("ii->i", [(3, 4)]),
    },
    values=["normal"],
    const=[False],
)
def invalid(g: Graph, problem: tuple[str, list[Shape]]) -> Value:
    g.rejected = True
    equation, shapes = problem
    return g.node("Einsum", *(g.input("f32", shape) for shape in shapes), equation=equation)
