"""Settings shared by all tests: two CPU devices, a cache of their own, and the optional real data."""

import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 2)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep prepared data and compiled programs out of the user's cache. Subprocesses inherit the setting."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAITJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        yield


def real_data(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a folder of real data")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def casia_a():
    """All of CASIA-A, as raw PNG frames."""
    return real_data("GAITJAX_CASIA_A")


@pytest.fixture(scope="session")
def casia_b():
    """CASIA-B as OpenGait's 64x64 pickles: at least person 001 and the test people 075-124."""
    return real_data("GAITJAX_CASIA_B")
