"""Several devices and several hosts, which must be set up before JAX starts, against one."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest

SCRIPT = """
import sys
import jax
import jaxrr

folder, address, process = sys.argv[1:]
if address:
    jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
panel = jaxrr.datasets.synthetic_panel("gad2", respondents=5000)
study = jaxrr.simulate(
    "gad2 ~ sex", panel, by="week", fraction=0.1, estimators="default", replicates=5, folder=folder
)
assert jax.device_count() == 2 or folder.endswith("one")
print(study.metrics["mse"]["default"])
"""


def start(folder, address="", process=0, **environment):
    command = [sys.executable, "-c", SCRIPT, str(folder), address, str(process)]
    settings = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True)


def mse_of(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return float(printed.split()[-1])


@pytest.mark.skipif(sys.platform != "linux", reason="JAX's CPU collectives need Linux")
def test_two_devices_and_two_hosts_give_one_devices_results(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    runs = [start(tmp_path / "hosts", address, process) for process in (0, 1)]
    runs += [start(tmp_path / "one"), start(tmp_path / "devices", JAX_NUM_CPU_DEVICES="2")]
    try:
        found = [mse_of(run) for run in runs]
    finally:
        for run in runs:
            run.kill()
    np.testing.assert_allclose(found, found[2], rtol=1e-4)
