"""DFT and STFT."""

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, fixed, uniform

Kind = tuple[int, int | None, int | None]
"""The parts of an input value, `inverse` and `onesided`."""

_KINDS: dict[str, Kind] = {
    "complex": (2, None, None),
    "real": (1, None, None),
    "inverse": (2, 1, None),
    "inverse_real": (1, 1, None),
    "rfft": (1, None, 1),
    "irfft": (2, 1, 1),
}


def _dft(g: Graph, dtype: str, shape: Shape, kind: Kind, length: Value | None, axis: int | None) -> Value:
    x = g.input(dtype, (*shape, kind[0]))
    if g.opset < 20:
        return g.node("DFT", x, length, axis=axis, inverse=kind[1], onesided=kind[2])
    return g.node(
        "DFT", x, length, None if axis is None else g.constant(axis), inverse=kind[1], onesided=kind[2]
    )


@family(
    "DFT",
    bases=[{"kind": "rfft"}, {"kind": "irfft"}, {"dtype": "f16", "n": 60}],
    # Powers of two, products of small radices, and primes each get an algorithm of their own.
    n=[8, 1, 2, 3, 5, 6, 7, 15, 16, 17, 60, 77, 256, 257, 2100],
    kind=_KINDS,
    dtype=sweeps.FLOATS,
    opset=[20, 17],
    values=["normal", "large", "offset"],
)
def lengths(g: Graph, n: int, kind: Kind, dtype: str) -> Value:
    g.assume(n > 1 or kind is not _KINDS["irfft"])
    return _dft(g, dtype, (2, n), kind, None, None)


@family(
    "DFT",
    bases=[{"kind": "irfft"}, {"kind": "inverse"}, {"kind": "rfft"}],
    length=[12, 8, 1, 4, 5, 7, 16, 19],
    kind=_KINDS,
    given=["i64", "i32", "fed"],
    values=["normal"],
    const=[False],
)
def padded(g: Graph, length: int, kind: Kind, given: str) -> Value:
    size = g.input("i64", (), fixed(length)) if given == "fed" else g.constant(length, given)
    return _dft(g, "f32", (3, 8), kind, size, None)


@family(
    "DFT",
    bases=[{"opset": 17}, {"kind": "irfft", "axis": 1}],
    axis=[None, 0, 1, 2, -2, -3, -4],
    shape=[(3, 4, 5), (6,), (2, 3, 2, 4), (40, 6, 9), (0, 4, 5)],
    kind=_KINDS,
    opset=[20, 17],
    values=["normal"],
)
def axes(g: Graph, axis: int | None, shape: Shape, kind: Kind) -> Value:
    along = (1 if g.opset < 20 else -2) if axis is None else axis
    g.assume(-len(shape) - 1 <= along < len(shape) and (*shape, 1)[along])
    return _dft(g, "f32", shape, kind, None, axis)


@family(
    "DFT",
    flaw={
        "three_parts": (3, 1, None),
        "last_axis": (2, 2, None),
        "far_axis": (2, 5, None),
        "rfft": (2, 1, 1),
    },
    values=["normal"],
)
def invalid(g: Graph, flaw: tuple[int, int, int | None]) -> Value:
    g.rejected = True
    parts, axis, onesided = flaw
    return _dft(g, "f32", (2, 4), (parts, None, onesided), None, axis)


@family(
    "STFT",
    frame=[8, 5, 40],
    step=[4, 1, 11],
    window=[True, False],
    kind={"rfft": (1, None), "real": (1, 0), "complex": (2, 0)},
    samples=[40, 600],
)
def frames(
    g: Graph, frame: int, step: int, window: bool, kind: tuple[int, int | None], samples: int
) -> Value:
    signal = g.input("f32", (2, samples, kind[0]))
    taper = g.input("f32", [frame], uniform(0, 1)) if window else None
    return g.node("STFT", signal, g.constant(step), taper, g.constant(frame), onesided=kind[1])
