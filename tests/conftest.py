import os
from pathlib import Path

import pytest
from hypothesis import settings

from steadfit import _kernels

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=_kernels.LEVELS)
def cpu_level(request):
    """Run the test once with each build of the kernels that this CPU supports."""
    with _kernels.use_level(request.param):
        yield request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference data sets, which are not part of the project."""
    if "STEADFIT_DATA" not in os.environ:
        pytest.skip("set STEADFIT_DATA to the folder of reference data sets")
    return Path(os.environ["STEADFIT_DATA"])
