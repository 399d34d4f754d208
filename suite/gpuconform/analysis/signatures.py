"""A failure's signature, from the failure as it was first seen."""

import difflib
import re

from gpuconform.core.finding import COLLISION, Signature
from gpuconform.core.observation import Ending
from gpuconform.core.status import Mode, Status
from gpuconform.core.trace import Shader
from gpuconform.core.verdict import Result
from gpuconform_cases.case import Case

_LAYERS = re.compile(r"Status Message: | was false\. |Error while parsing WGSL:.*? error: ")
# What follows the first sentence of a compiler's or a device's message.
_ELABORATION = re.compile(r" \d+ candidate | - While (calling|validating|encoding)| \^+")
_PLACE_IN_SOURCE = re.compile(r"\S+\.(cc|h):\d+ (.*::\S+\(.*?\)( const)?( \[with .*?\])? |\w+ )")
_PARTICULARS = re.compile(
    r"^[A-Z_]+ : |'[^']*'|\"+[^\"]*\"+|[\[{(][^\]})]*[\]})]+"
    r"|\b0x[0-9a-f]+|-?\d+(\.\d+)?|\S*\w[._]\w\S*[\[=;]\S*"
)
_LITERAL = re.compile(r"(?<![A-Za-z_\d])\d+\.?\d*(e[-+]?\d+)?[fhiu]?")
_MESSAGE_LIMIT = 100


def of(result: Result) -> Signature:
    """A case that fails the same way when cold has the signature of that run, which no history disturbs."""
    case, seen = result.case, result.observation
    if result.clash:
        return Signature(case.op, COLLISION, (result.clash[1].kernel,), _lines_that_differ(*result.clash))
    if result.alone and result.alone.status is result.status:
        return of(result.alone)
    kernels = tuple(sorted({shader.kernel for shader in seen.shaders}))
    if result.status is Status.UNSUPPORTED:
        return Signature(case.op, result.status.value, detail=(support_key(case),))
    if seen.ending is Ending.RESULT:
        detail = tuple(f"output {place}: {flaw}" for place, flaw in result.verdict.flaws)
    elif seen.killed_worker:
        signal = re.match(r"killed by (\w+)", seen.message)
        detail = (signal[1] if signal else gist(seen.message), gist(seen.explanation))
    else:
        detail = (gist(seen.message),)
    mode = Mode.CAPTURED.value if result.step.captured else ""
    return Signature(case.op, result.status.value, kernels, tuple(filter(None, (mode, *detail))))


def support_key(case: Case) -> str:
    """What mostly decides whether a runtime has a kernel: `Add:int64@21`."""
    opset = next((entry.version for entry in case.model().opset_import if not entry.domain), 0)
    return f"{case.op}:{'+'.join(sorted(case.dtypes))}@{opset}"


def gist(message: str) -> str:
    """What an error says, less the layers that passed it on, places in the source, names and numbers."""
    innermost = _ELABORATION.split(_LAYERS.split(message)[-1])[0]
    words = _PARTICULARS.sub("", _PLACE_IN_SOURCE.sub("", innermost))
    return " ".join(re.findall(r"[^\W\d]+", words))[:_MESSAGE_LIMIT].strip()


def _lines_that_differ(used: Shader, due: Shader) -> tuple[str, ...]:
    """Of either shader, so that the order of the two cases has no say."""
    first, second = sorted([line.strip() for line in shader.source.splitlines()] for shader in (used, due))
    changes = difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    differing = (line for tag, a, b, c, d in changes if tag != "equal" for line in first[a:b] + second[c:d])
    return tuple(sorted({_LITERAL.sub("#", line) for line in differing if re.search(r"\w", line)}))
