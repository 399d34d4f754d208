"""Which of a library's shader text stands in some shader, and which kernel it belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import ahocorasick

from gpuconform.core.trace import Shader
from gpuconform.store.files import Row
from gpuconform.targets.target import ShaderText

SHARED = "(shared)"
_MOST_KERNELS_OF_ONE_FILE = 4


def kernels_with(texts: Iterable[str], shaders: Iterable[Shader]) -> dict[str, set[str]]:
    """For each text that some shader holds, the kernels of those shaders."""
    finder, found = ahocorasick.Automaton(), defaultdict(set)
    for text in texts:
        finder.add_word(text, text)
    finder.make_automaton()
    for kernel, source in {(shader.kernel, shader.source) for shader in shaders} if len(finder) else ():
        for _, text in finder.iter(source):
            found[text].add(kernel)
    return found


def by_kernel(texts: Sequence[ShaderText], shaders: Iterable[Shader]) -> list[Row]:
    """A kernel's texts lie side by side in the library, so one that is missed goes with the one before it."""
    users = kernels_with((each.text for each in texts), shaders)
    rows: defaultdict[str, Row] = defaultdict(lambda: {"reached": 0, "total": 0, "missed": []})
    latest = SHARED
    for _, text in sorted(texts):
        kernels = users.get(text, set())
        is_shared = len(kernels) > _MOST_KERNELS_OF_ONE_FILE
        if kernels and not is_shared and latest not in kernels:
            latest = min(kernels)
        row = rows[SHARED if is_shared else latest]
        row["total"] += len(text)
        if kernels:
            row["reached"] += len(text)
        else:
            row["missed"].append(text)
    return [{"kernel": kernel} | row for kernel, row in sorted(rows.items())]
