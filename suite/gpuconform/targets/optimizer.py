"""What a target tells of its graph optimiser, so that a fault can be traced to one rewrite."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gpuconform.core.configuration import Options


@dataclass(frozen=True)
class Optimizer:
    service: str
    """`module:name` of a class that takes a scratch folder, the runtime and its arguments.

    In a worker, its `optimized(source, options)` gives a model that the CPU may run, or an Observation of why
    not. Its `fired(source, options)` names the rewrites that change the model.
    """
    rewrites: Sequence[str]
    """Each before those that may only prepare the ground for it."""
    without: Callable[[Iterable[str]], Options]
    """The options that disable some of them."""
