"""adjit.mpi, on ranks that mpirun starts on this machine."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adjit as wp

CHECKOUT = Path(__file__).parents[2]
CASES = Path(__file__).with_name("mpi_cases.py")
SECONDS = 300

# For Open MPI: shared memory only, more ranks than cores, and as root too, as in a container.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}

needs_mpi = pytest.mark.skipif(
    not shutil.which("mpirun") or not importlib.util.find_spec("mpi4py"),
    reason="mpirun or mpi4py is not installed",
)


def environment(**settings):
    paths = [str(Path(wp.__file__).parents[1]), str(CHECKOUT)]
    inherited = {name: value for name, value in os.environ.items() if name != "ADJIT_NUM_THREADS"}
    return {**inherited, "PYTHONPATH": os.pathsep.join(paths), **settings}


def output_of(*command, **settings):
    finished = subprocess.run(
        [str(word) for word in command],
        env=environment(**settings),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def on_ranks(count, *arguments, **settings):
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "--timeout", SECONDS, "-n", count]
    return output_of(*launcher, sys.executable, "-m", "mpi4py", *arguments, **SETTINGS, **settings)


@needs_mpi
def test_exchanges_sums_and_their_gradients(device):
    passed = re.findall(r"^passed (\w+)", on_ranks(3, CASES, device), re.MULTILINE)
    assert passed == re.findall(r"^def (case_\w+)", CASES.read_text(), re.MULTILINE)


@needs_mpi
def test_the_heat_example_draws_equal_gradients(device, tmp_path):
    picture = tmp_path / "heat.png"
    arguments = ["--side", 13, "--steps", 12, "--device", device, "--output", picture]
    output = on_ranks(2, CHECKOUT / "examples/python/heat_on_ranks.py", *arguments)
    assert float(re.search(r"on 2 ranks and on one differ by (\S+)", output)[1]) < 1e-12
    assert picture.stat().st_size > 0


REPORT = """
import adjit as wp
wp.config.verbose = True
module = wp.Module("shared", "kernel count(x: f32[]) { x[tid()] += 1 }")
wp.launch(module.get_kernel("count"), 1, [wp.zeros(1, device="cpu")], device="cpu")
print(f"<{wp.get_device('cpu')._info().processors} threads>")
"""


def threads_in(output):
    return [int(count) for count in re.findall(r"<(\d+) threads>", output)]


@needs_mpi
def test_ranks_share_one_cache_and_the_cores(tmp_path):
    output = on_ranks(2, "-c", REPORT, ADJIT_CACHE_DIR=str(tmp_path / "cache"))
    assert len(re.findall(r"compiled count", output)) == 1
    assert len(re.findall(r"loaded count.* from the cache", output)) == 1
    (alone,) = threads_in(output_of(sys.executable, "-c", REPORT))
    assert threads_in(output) == [max(1, alone // 2)] * 2


def test_a_chosen_number_of_threads_holds_on_each_rank():
    settings = {"MPI_LOCALNRANKS": "4096"}
    assert threads_in(output_of(sys.executable, "-c", REPORT, **settings)) == [1]
    settings["ADJIT_NUM_THREADS"] = "3"
    assert threads_in(output_of(sys.executable, "-c", REPORT, **settings)) == [3]


def test_without_mpi4py_the_error_names_the_extra():
    program = """
import sys
sys.modules["mpi4py"] = None
import adjit
try:
    adjit.mpi
except ImportError as error:
    print(error)
"""
    assert "adjit[mpi]" in output_of(sys.executable, "-c", program)
