import os
from importlib.metadata import version
from pathlib import Path

import hypothesis
import pytest

# JAX otherwise takes 75% of a GPU's memory in each parallel worker and each subprocess.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


# Long checks, which would take the usual run too near 15 minutes.
# They run with `scripts/test --slow`.
SLOW = {
    "test_all_the_terms_agree_and_plausible_bugs_do_not",
    "test_an_area_that_jumps_is_not_flattened[nuts]",
    "test_copies_within_a_cluster_add_nothing_to_the_second_unknown",
    "test_published_models_agree[binary-True]",
    "test_published_models_agree[nominal-True]",
    "test_the_command_measures_growth_in_fresh_processes",
    "test_under_ulimit_a_large_fit_is_refused_and_a_small_one_finishes",
    "test_young_renters_in_all_of_pulse_are_as_many_as_the_survey_says",
}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the longest checks")


def pytest_configure(config):
    """Most of a usual run is compiling, so it takes XLA's quicker ways. `--slow` takes a user's."""
    if not config.getoption("--slow") and not hasattr(config, "workerinput"):
        flags = [os.environ.get("XLA_FLAGS", ""), "--xla_backend_optimization_level=1"]
        if version("jaxlib").startswith("0.10."):
            flags.append("--xla_cpu_use_fusion_emitters=false")
        os.environ["XLA_FLAGS"] = " ".join(flags).strip()


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.name in SLOW and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow: give --slow to run it"))


@pytest.fixture(scope="session", autouse=True)
def _cache_of_this_run(tmp_path_factory):
    """The workers and their subprocesses share compiled programs, and leave the user's alone."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["JAXRR_CACHE_DIR"] = str(shared / "programs")


@pytest.fixture(autouse=True)
def _keep_no_patched_program(request):
    if "monkeypatch" in request.fixturenames:
        request.getfixturevalue("monkeypatch").setenv("JAXRR_CACHE_GB", "0")


@pytest.fixture(scope="session")
def data_folder():
    if "JAXRR_DATA" not in os.environ:
        pytest.skip("JAXRR_DATA is not set to the folder of real data")
    return Path(os.environ["JAXRR_DATA"])
