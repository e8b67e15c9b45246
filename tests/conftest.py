import pytest
from hypothesis import HealthCheck, settings

from generators.shared import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public data sets: set GOALSEG_SHARED to their folder")
    return SHARED
