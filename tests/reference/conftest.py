import pytest

from gpuconform_ref.runtime.context import Context
from reference_helpers import CONFIGURATIONS


@pytest.fixture(scope="module", params=CONFIGURATIONS)
def context(request):
    """An active context, in each configuration in turn."""
    with Context(**CONFIGURATIONS[request.param]).activate() as context:
        yield context
