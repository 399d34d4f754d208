"""The models and tensors that a finding holds."""

from gpuconform.core.evidence import Evidence
from gpuconform.store import evidence
from gpuconform.store.files import Row


def stored_evidence(finding: Row) -> Evidence | None:
    """None if they were too large to store."""
    return evidence.unpack(evidence.files_in(finding["evidence"])) if finding["evidence"] else None
