"""A failure's signature, from the failure as it was first seen."""

import difflib
import re
from dataclasses import replace

from gpuconform.core.finding import COLLISION, Signature
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.sameness import is_same
from gpuconform.core.status import Mode, Status
from gpuconform.core.trace import Shader
from gpuconform.core.verdict import Result
from gpuconform_cases.case import Case

_LAYERS = re.compile(r"Status Message: | was false\. |Error while parsing WGSL:.*? error: ")
# What follows the first sentence of a compiler's or a device's message.
_ELABORATION = re.compile(r" \d+ candidate | - While (calling|validating|encoding)| \^+")
PLACE_IN_SOURCE = re.compile(r"\S+\.(cc|h):\d+ (.*::\S+\(.*?\)( const)?( \[with .*?\])? |\w+ )")
_PARTICULARS = re.compile(
    r"^[A-Z_]+ : |'[^']*'|\"+[^\"]*\"+|[\[{(][^\]})]*[\]})]+"
    r"|\b0x[0-9a-f]+|-?\d+(\.\d+)?|\S*\w[._]\w\S*[\[=;]\S*"
)
_LITERAL = re.compile(r"(?<![A-Za-z_\d])\d+\.?\d*(e[-+]?\d+)?[fhiu]?")
_MESSAGE_LIMIT = 100


def of(result: Result) -> Signature:
    if result.clash:
        used, due = result.clash
        return Signature(result.case.op, COLLISION, (due.kernel,), _lines_that_differ(used, due))
    if result.status is Status.HAZARD:
        hazards = result.observation.hazards
        lines = {f"{h.kernel}: {h.kind}, {h.variable}: {_LITERAL.sub('#', h.text)}" for h in hazards}
        kernels = tuple(sorted({hazard.kernel for hazard in hazards}))
        return Signature(result.case.op, result.status.value, kernels, tuple(sorted(lines)))
    own = _as_seen(result)
    if not result.alone or result.alone.status is not result.status:
        return own
    # It fails so when cold too, and no history disturbs that run. But other work may have made it worse.
    cold = _as_seen(result.alone)
    if not result.differs:
        return cold
    if not (own.flaws and cold.flaws):
        return own
    if result.step.captured:
        # Capture may run other kernels. Only if it adds to what was wrong already is that a second fault.
        is_no_worse = is_same(cold, replace(own, detail=own.detail[1:]))
        return cold if is_no_worse else replace(own, kind=Status.STATE_DEPENDENT.value)
    own = replace(own, kernels=cold.kernels)
    return replace(own, varies=not (is_same(cold, own) and is_same(own, cold)))


def _as_seen(result: Result) -> Signature:
    case, seen, verdict = result.case, result.observation, result.verdict
    if result.status is Status.UNSUPPORTED:
        return Signature(case.op, result.status.value, detail=(seen.lacks or support_key(case),))
    kind, kernels = (
        verdict.seen_as or result.status,
        tuple(sorted({shader.kernel for shader in seen.shaders})),
    )
    if seen.ending is Ending.RESULT:
        detail = tuple(f"output {place}: {flaw}" for place, flaw in verdict.flaws)
    elif seen.killed_worker:
        detail = (gist_of_ending(seen), gist(seen.explanation))
        kernels = () if seen.explanation else tuple(shader.kernel for shader in seen.shaders[-1:])
    else:
        detail = (gist(seen.full_message),)
    mode = Mode.CAPTURED.value if result.step.captured else ""
    sizes = tuple(float(f"{size:.3g}") for size in verdict.sizes)
    return Signature(case.op, kind.value, kernels, tuple(filter(None, (mode, *detail))), sizes=sizes)


def support_key(case: Case) -> str:
    """What mostly decides whether a runtime has a kernel: `Add:int64@21`."""
    opset = next((entry.version for entry in case.model().opset_import if not entry.domain), 0)
    return f"{case.op}:{'+'.join(sorted(case.dtypes))}@{opset}"


def gist_of_ending(seen: Observation) -> str:
    """The signal or the message of a step that has no outputs, as the runtime first gave it."""
    signal = seen.killed_worker and re.match(r"killed by (\w+)", seen.message)
    return signal[1] if signal else gist(seen.message)


def gist(message: str) -> str:
    """What an error says, less the layers that passed it on, places in the source, names and numbers."""
    innermost = _ELABORATION.split(_LAYERS.split(message)[-1])[0]
    words = _PARTICULARS.sub("", PLACE_IN_SOURCE.sub("", innermost))
    # A message that has nothing but particulars keeps them, or all such errors would be one.
    return (" ".join(re.findall(r"[^\W\d]+", words)) or _LITERAL.sub("#", message))[:_MESSAGE_LIMIT].strip()


def _lines_that_differ(used: Shader, due: Shader) -> tuple[str, ...]:
    """Of either shader, so that the order of the two cases has no say."""
    first, second = sorted([line.strip() for line in shader.source.splitlines()] for shader in (used, due))
    changes = difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    differing = (line for tag, a, b, c, d in changes if tag != "equal" for line in first[a:b] + second[c:d])
    return tuple(sorted({_LITERAL.sub("#", line) for line in differing if re.search(r"\w", line)}))
