"""The built-in functions that exchange values within a subgroup. Only active lanes take part."""

import functools
import re
from collections.abc import Callable

import numpy as np

from gpuconform_wgsl.machine import Machine
from gpuconform_wgsl.reports import Kind
from gpuconform_wgsl.values import U32, Array, Value, concrete, spread

_FUNCTION = re.compile(r"\b(subgroup[A-Z]|quadSwap|quadBroadcast)\w*\s*[<(]")
_INPUT = re.compile(r"@builtin\(\s*\w*subgroup\w*\s*\)\s*(\w+)")

_REDUCTIONS: dict[str, np.ufunc] = {
    "subgroupAdd": np.add,
    "subgroupMul": np.multiply,
    "subgroupMax": np.fmax,
    "subgroupMin": np.fmin,
    "subgroupAnd": np.bitwise_and,
    "subgroupOr": np.bitwise_or,
    "subgroupXor": np.bitwise_xor,
    "subgroupAll": np.logical_and,
    "subgroupAny": np.logical_or,
}
_SOURCES: dict[str, Callable[..., Array]] = {
    "subgroupBroadcast": lambda _, source: source,
    "subgroupShuffle": lambda _, source: source,
    "subgroupShuffleXor": np.bitwise_xor,
    "subgroupShuffleUp": np.subtract,
    "subgroupShuffleDown": np.add,
    "quadBroadcast": lambda own, source: own // 4 * 4 + source,
    "quadSwapX": lambda own: own ^ 1,
    "quadSwapY": lambda own: own ^ 2,
    "quadSwapDiagonal": lambda own: own ^ 3,
}
"""The place in its subgroup from which a lane reads, given its own place and the function's arguments."""


@functools.lru_cache(maxsize=1024)
def uses_subgroups(source: str) -> bool:
    """True if a result may depend on the subgroup size. To declare a built-in value is no use of it."""
    mentions = (re.findall(rf"\b{name}\b", source) for name in _INPUT.findall(source))
    return bool(_FUNCTION.search(source)) or any(len(each) > 1 for each in mentions)


def _reduce(combine: np.ufunc, machine: Machine, value: Array) -> Array:
    lanes, active = machine.lanes, machine.active.nonzero()[0]
    value = spread(concrete(value), lanes.count)
    present, starts = np.unique(lanes.subgroup[active], return_index=True)
    results = np.zeros((*value.shape[:-1], len(lanes.leaders)), value.dtype)
    results[..., present] = combine.reduceat(value[..., active], starts, axis=-1, dtype=value.dtype)
    return results.take(lanes.subgroup, axis=-1)


def _scan(combine: np.ufunc, is_inclusive: bool, machine: Machine, value: Array) -> Array:
    """Each subgroup is a row, which starts with the identity and has it for each inactive lane."""
    lanes, value = machine.lanes, concrete(value)
    rows = np.full(
        (*value.shape[:-1], len(lanes.leaders), 1 + lanes.subgroup_size), combine.identity, value.dtype
    )
    rows[..., lanes.subgroup, 1 + lanes.subgroup_lane] = np.where(machine.active, value, combine.identity)
    return combine.accumulate(rows, axis=-1, dtype=value.dtype)[
        ..., lanes.subgroup, lanes.subgroup_lane + is_inclusive
    ]


def _shuffle(function: str, machine: Machine, value: Array, *arguments: Array) -> Array:
    lanes, value = machine.lanes, concrete(value)
    place = _SOURCES[function](lanes.subgroup_lane, *(argument.astype(np.intp) for argument in arguments))
    step = place - lanes.subgroup_lane
    exists = (place >= 0) & (place < lanes.subgroup_size) & (lanes.local_index + step < lanes.workgroup_size)
    source = lanes.all + step * exists
    shuffled: Array = spread(value, lanes.count).take(source, axis=-1)
    absent = machine.active & ~(exists & machine.active[source])
    if not np.count_nonzero(absent):
        return shuffled
    for watcher in machine.watchers:
        watcher.absent_lane(function, absent, spread(place, lanes.count))
    return np.where(absent, machine.stray_value(Kind.ABSENT_LANE, function, value.dtype), shuffled)


def _first_active(machine: Machine) -> Array:
    return _reduce(np.fmin, machine, machine.lanes.subgroup_lane)


def _ballot(machine: Machine, predicate: Array) -> Array:
    word, bit = np.divmod(machine.lanes.subgroup_lane, 32)
    votes = (predicate & (word == np.arange(4)[:, None])) << bit
    return _reduce(np.bitwise_or, machine, votes.astype(U32))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_reduce, combine) for name, combine in _REDUCTIONS.items()},
    **{name: functools.partial(_shuffle, name) for name in _SOURCES},
    "subgroupInclusiveAdd": functools.partial(_scan, np.add, True),
    "subgroupExclusiveAdd": functools.partial(_scan, np.add, False),
    "subgroupInclusiveMul": functools.partial(_scan, np.multiply, True),
    "subgroupExclusiveMul": functools.partial(_scan, np.multiply, False),
    "subgroupBallot": _ballot,
    "subgroupElect": lambda machine: machine.lanes.subgroup_lane == _first_active(machine),
    "subgroupBroadcastFirst": lambda machine, x: _shuffle(
        "subgroupBroadcast", machine, x, _first_active(machine)
    ),
}
