import pytest

from benchmarks import launches


@pytest.mark.skipif(not launches.can_compile(), reason="needs jax-cuda13-plugin")
@pytest.mark.parametrize("job", launches.BUDGETS)
def test_a_sweep_stays_within_its_budget_on_an_h100(job):
    build, budget = launches.BUDGETS[job]
    found = launches.a_sweep(build())
    assert 0 < found["kernels"] <= budget
    # Arrays that may be traced give no bound on the Pólya-Gamma jumps.
    assert found["host waits"] == ("arrays" in job)
