import os
from pathlib import Path

import hypothesis
import pytest

# JAX otherwise takes 75% of a GPU's memory in each parallel worker and each subprocess.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    if "JAXRR_DATA" not in os.environ:
        pytest.skip("JAXRR_DATA is not set to the folder of real data")
    return Path(os.environ["JAXRR_DATA"])
