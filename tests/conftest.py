import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of real market files and published outputs, which are not ours to distribute."""
    folder = os.environ.get("BLRESEARCH_TEST_DATA")
    if not folder:
        pytest.skip("BLRESEARCH_TEST_DATA is not set, so there are no real market files to read")
    return Path(folder).absolute()
