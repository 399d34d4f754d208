"""How a target is set up, and what it finds when it starts."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from gpuconform.core.lowered_limits import LoweredLimit
from gpuconform.core.poses import Pose
from gpuconform.core.settings import FEATURE_LISTS
from gpuconform_cases.case import Case

Options = Mapping[str, str]

DEFAULT = "default"
COMBINED = "combined"
SIMULATED = "simulated"


def every_case(case: Case) -> bool:
    return True


@dataclass(frozen=True)
class Toggle:
    """A configuration of a target."""

    name: str = DEFAULT
    options: Options = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables for the worker process, which is then one of its own."""
    needs: frozenset[str] = frozenset()
    """Capabilities without which it would be ignored, and so is `unsupported`."""
    affects: Callable[[Case], bool] = every_case
    pose: Pose | None = None
    simulates: bool = False
    drives: bool = True
    """If it does both, the driver takes over what is too large for the simulator, where it can."""
    lowers: LoweredLimit | None = None
    """Each trial runs with this limit set so that its own tensors go past it."""
    runs_unasked: bool = True
    """If not, it runs only when `--toggle` names it."""
    is_sampled: bool = True
    """If not, full runs every case that it affects."""

    @staticmethod
    def of_options(options: Options, needs: Iterable[str] = ()) -> "Toggle":
        name = "+".join(f"{key}={value}" for key, value in sorted(options.items()))
        return Toggle(name or DEFAULT, options, needs=frozenset(needs))

    @staticmethod
    def combining(toggles: Iterable["Toggle"]) -> "Toggle":
        """With each toggle alone, this covers every pair of them."""
        return Toggle(COMBINED, functools.reduce(Toggle.plus, toggles).options)

    def only(self, affects: Callable[[Case], bool]) -> "Toggle":
        return replace(self, affects=affects)

    def plus(self, other: "Toggle") -> "Toggle":
        options = {**self.options, **other.options}
        for key in self.options.keys() & other.options.keys() & set(FEATURE_LISTS):
            options[key] = ",".join(dict.fromkeys(f"{self.options[key]},{other.options[key]}".split(",")))
        name = "+".join(toggle.name for toggle in (self, other) if toggle.name != DEFAULT) or DEFAULT
        environment = {**self.environment, **other.environment}
        return replace(
            Toggle(name, options, environment, self.needs | other.needs, other.affects),
            pose=other.pose or self.pose,
            simulates=self.simulates or other.simulates,
            lowers=other.lowers or self.lowers,
            drives=self.drives and other.drives,
            runs_unasked=other.runs_unasked,
            is_sampled=other.is_sampled,
        )

    @property
    def goes_by_traces(self) -> bool:
        """True if dry runs pick its cases, from among those that it `affects`."""
        return self.simulates or self.pose is not None

    @property
    def switches(self) -> set[tuple[str, str]]:
        """Each thing that it sets, with a list of features taken apart."""
        stand_in = {"gpu": self.pose.name if self.pose else SIMULATED} if self.goes_by_traces else {}
        limit = {self.lowers.name: "lowered"} if self.lowers else {}
        return {
            (key, part)
            for key, value in {**self.options, **self.environment, **stand_in, **limit}.items()
            for part in (value.split(",") if key in FEATURE_LISTS else [value])
        }


@dataclass(frozen=True)
class Precision:
    """What a target declares of its arithmetic, where that is not simply WGSL's."""

    f32_sums: tuple[str, ...] = ()
    """Patterns of the ops that accumulate sums of f16 in f32. A contrib op is named with its domain."""
    sines_beyond_pi: bool = False
    """Sin, Cos and Tan reduce their argument with care. WGSL bounds them only within ±π."""
    int8_expert_depth: int = 0
    """If not 0, QMoE may round activations to int8 in a product whose depth is a multiple of this."""
    rotary_offset: int = 0
    """If not 0, GroupQueryAttention skips this many rows of its rotary caches once its sequence is longer."""
    int8_block: int = 0
    """If not 0, MatMulNBits at level 4 rounds runs of this many activations to 127ths of their largest."""
    rotates_heads: bool = False
    """GroupQueryAttention works on Hadamard transforms, which spread each rounding over its whole head."""

    def sums_in_f32(self, op: str) -> bool:
        return any(fnmatchcase(op, pattern) for pattern in self.f32_sums)


@dataclass(frozen=True)
class Description:
    """What a runtime finds when it starts."""

    version: str
    adapter: str
    driver: str
    subgroup_size: int | None
    capabilities: frozenset[str] = frozenset()
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of each package that has a say in the result."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that put a driver into this state."""
    build: str = ""
    """A hash of a local build's files, since it shares its version with a release. Empty for a release."""

    @property
    def environment(self) -> str:
        return f"{self.adapter} | {self.driver} | subgroup {self.subgroup_size or 'none'}"
