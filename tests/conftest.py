import os
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    if "JAXRR_DATA" not in os.environ:
        pytest.skip("JAXRR_DATA is not set to the folder of real data")
    return Path(os.environ["JAXRR_DATA"])
