"""The scripts, run with stand-ins for Python and nvidia-smi. Nothing is installed."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOOLS = "awk bash chmod cmp cp dirname grep mkdir mktemp rm sed sort touch"
PYTHON = """#!/usr/bin/env bash
case "$*" in
  *version_info*) [ {minor} -ge 11 ] && echo {minor} ;;
  *_base_executable*) echo "$0" ;;
  "-c import pip") [ -f "$0.pip" ] ;;
  "-m ensurepip") touch "$0.pip" ;;
  "-m venv "*)
    mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && touch "$3/pyvenv.cfg"
    [ -z "$NO_VENV" ] || exit 1
    touch "$3/bin/python.pip"
    for tool in jaxrr ruff mypy pytest; do
      echo "echo $tool on 3.{minor} \\$JAX_PLATFORMS" >"$3/bin/$tool" && chmod +x "$3/bin/$tool"
    done ;;
  "-m pip install "*)
    echo "pip $*"
    [ "$5" != --constraint ] || grep . "$6"
    [ -z "$NO_NETWORK" ] ;;
esac
"""


class Checkout:
    def __init__(self, folder):
        self.root, self.bin = folder / "a clone", folder / "bin"
        self.venv = self.root / ".venv"
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        shutil.copy(ROOT / "pyproject.toml", self.root)
        self.bin.mkdir()
        for tool in TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))

    def program(self, name, text):
        (self.bin / name).write_text(text)
        (self.bin / name).chmod(0o755)

    def python(self, name, minor):
        self.program(name, PYTHON.format(minor=minor))

    def gpus(self, driver, *capabilities):
        cards = "; ".join(f"echo '{one}'" for one in capabilities)
        text = f"case $1 in *driver_version) echo {driver} ;; *) {cards} ;; esac"
        self.program("nvidia-smi", f"#!/usr/bin/env bash\n{text}\n")

    def run(self, script="run", *arguments, **variables):
        command = [self.root / "scripts" / script, *arguments]
        variables = {"PATH": str(self.bin), **variables}
        return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path)
    checkout.python("python3", 11)
    return checkout


@pytest.mark.parametrize("script", ["run", "test", "benchmark", "check-install"])
def test_an_old_python_is_refused(checkout, script):
    checkout.python("python3", 10)
    checkout.program("python3.11", "exit 127")  # as pyenv's shim for a version not in use
    result = checkout.run(script)
    [message] = result.stderr.splitlines()
    assert result.returncode == 1 and "needs Python 3.11 or later" in message
    assert not checkout.venv.exists()


def test_the_choice_of_python(checkout):
    for name, minor in [("python3", 9), ("python3.12", 12), ("python3.13", 13)]:
        checkout.python(name, minor)
    assert checkout.run().stdout == "jaxrr on 3.12\n"
    assert "PYTHON=python3 is older" in checkout.run(PYTHON="python3").stderr
    assert checkout.run().stderr == ""
    assert checkout.run(PYTHON=str(checkout.bin / "python3.13")).stdout == "jaxrr on 3.13\n"
    assert "pytest on 3.13" in checkout.run("test", "--newest").stdout
    assert "built for Python 3.11" in checkout.run("test", "--lowest").stderr


def test_a_python_without_venv_leaves_nothing(checkout):
    result = checkout.run(NO_VENV="1")
    assert result.returncode == 1 and "python3-venv" in result.stderr
    assert not checkout.venv.exists()


@pytest.mark.parametrize("lost", ["bin/python", "bin/python.pip", "pyvenv.cfg", "a new Python"])
def test_a_broken_environment_is_mended(checkout, lost):
    checkout.run()
    if lost == "a new Python":
        (checkout.venv / "bin/python").write_text(PYTHON.format(minor=10))
    else:
        (checkout.venv / lost).unlink()
    result = checkout.run()
    assert "Installing" in result.stderr and result.stdout == "jaxrr on 3.11\n"
    assert checkout.run().stderr == ""


def test_a_failed_install_is_tried_again(checkout):
    assert checkout.run(NO_NETWORK="1").returncode == 1
    assert "Installing" in checkout.run().stderr


@pytest.mark.parametrize(
    ("driver", "capabilities", "extra"),
    [
        ("580.65.06", ["7.5"], "cuda13"),
        ("590.44", ["12.0", "9.0"], "cuda13"),
        ("580.65.06", ["10.0", "7.0"], "cuda12"),
        ("575.57.08", ["9.0"], "cuda12"),
        ("525.60.13", ["5.2"], "cuda12"),
        ("535.54.03", ["5.0"], None),
        ("520.61.05", ["8.0"], None),
        ("470.82.01", ['Field "compute_cap" is not a valid field to query.'], None),
    ],
)
def test_cuda_follows_the_driver_and_the_cards(checkout, driver, capabilities, extra):
    checkout.gpus(driver, *capabilities)
    result = checkout.run()
    assert set(re.findall(r"\[(cuda\d*)\]", result.stderr)) == {extra} - {None}
    assert result.stderr.count("Using the CPU") == (extra is None)
    assert result.stdout == f"jaxrr on 3.11{'' if extra else ' cpu'}\n"


def test_a_driver_that_does_not_answer_means_no_gpu(checkout):
    checkout.program("nvidia-smi", "echo NVIDIA-SMI has failed; exit 9")
    result = checkout.run()
    assert result.returncode == 0 and "[cuda" not in result.stderr


def test_two_builds_of_cuda_never_share_an_environment(checkout):
    for driver in ["550.54", "580.65"]:
        checkout.gpus(driver, "8.0")
        checkout.run()
    assert [one.name for one in checkout.venv.glob("*cuda*")] == ["installed-cuda13"]


def test_lowest_holds_every_package_at_its_floor(checkout):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    result = checkout.run("test", "--lowest")
    for requirement in project["dependencies"] + project["optional-dependencies"]["test"]:
        name, floor = requirement.split(">=")
        assert f"{name.split('[')[0]}=={floor}" in result.stderr.splitlines()
    assert result.stdout == "pytest on 3.11\n" and not checkout.venv.exists()


def test_newest_upgrades_every_time(checkout):
    assert all("--upgrade" in checkout.run("test", "--newest").stderr for _ in range(2))


def test_workers_take_gpu_memory_as_they_need_it():
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" in os.environ
