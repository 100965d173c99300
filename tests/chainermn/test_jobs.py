"""Real MPI jobs on this machine. Starting one is slow, so each checks many things; the checks are in ranks.py."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

RANKS = Path(__file__).with_name("ranks.py")
HOSTS = Path(__file__).with_name("hosts.sh")
EXAMPLE = Path(__file__).parents[2] / "examples" / "mnist" / "train_mnist_mpi.py"


def launch(ranks, *arguments, folder, on_hosts=False):
    """The exit status and output of a job. One that hangs is killed, and fails the test."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=path)
    assert mpiexec, 'mpiexec is missing: pip install ".[test]" brings one'
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | {"PATH": path}
    command = [*(["bash", HOSTS] if on_hosts else [mpiexec, "-n"]), str(ranks), sys.executable, *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **options) as job:
        try:
            output, _ = job.communicate(timeout=300)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL if on_hosts else signal.SIGTERM)
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return job.returncode, output


@pytest.mark.parametrize("ranks", [2, 3])
def test_every_check(ranks, tmp_path):
    status, output = launch(ranks, RANKS, "checks", *["busy"] * (ranks == 2), folder=tmp_path)
    assert status == 0, output
    assert output.count("passed") == ranks


def test_a_killed_job_resumes_from_its_checkpoint(tmp_path):
    status, output = launch(2, RANKS, "die", folder=tmp_path)
    assert status != 0
    assert {"job.0.8", "job.1.8"} <= set(os.listdir(tmp_path / "out")), output
    status, output = launch(2, RANKS, "resume", folder=tmp_path)
    assert status == 0, output
    assert not list((tmp_path / "out").glob("job.*"))


@pytest.fixture(scope="module")
def namespaces():
    probe = "mount -t tmpfs none /run && ip netns add x && ip link add x type bridge && ip link add y type veth"
    command = f"PATH=$PATH:/usr/sbin:/sbin unshare --map-root-user --net --mount --pid -f --mount-proc sh -c '{probe}'"
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"this needs iproute2 and the right to make network namespaces: {result.stderr}")


@pytest.mark.namespaces
@pytest.mark.parametrize(("ranks", "fate"), [(2, "die"), (3, "cut")])
def test_hosts_train_as_one_and_resume_after_losing_a_rank(ranks, fate, tmp_path, namespaces):
    status, output = launch(ranks, RANKS, "across_hosts", fate, folder=tmp_path, on_hosts=True)
    assert status != 0 and output.count("passed") == ranks, output
    assert fate == "die" or "Rank 2 has heard nothing from rank 1 for 2 s" in output
    # The promise is the timeout and 5 s; the rest is for a busy machine.
    assert time.time() - (tmp_path / "out" / "job.1.8").stat().st_mtime < 30
    status, output = launch(ranks, RANKS, "resume", folder=tmp_path, on_hosts=True)
    assert status == 0, output


def test_an_exception_in_one_rank_ends_the_job(tmp_path):
    status, output = launch(2, RANKS, "fail", folder=tmp_path)
    assert status != 0
    assert "Rank 1 of 2 failed" in output and "in stop_rank_1" in output and "ZeroDivisionError" in output
    assert (tmp_path / "out" / "job.1.8").exists()


def test_a_rank_that_exits_early_ends_the_job(tmp_path):
    status, output = launch(2, RANKS, "leave", folder=tmp_path)
    assert status != 0
    assert "rank 1 has exited" in output


@pytest.mark.gpu
def test_cupy_arrays(tmp_path):
    for ranks in (1, 2):
        status, output = launch(ranks, RANKS, "gpu", folder=tmp_path)
        assert status == 0, output


def test_the_example_trains(tmp_path):
    status, output = launch(2, EXAMPLE, "--epoch", 3, "--unit", 50, "--batchsize", 25, "--seed", 0, folder=tmp_path)
    assert status == 0, output
    assert json.loads((tmp_path / "result" / "log").read_text())[-1]["validation/main/accuracy"] > 0.85
    assert sorted(os.listdir(tmp_path / "result")) == ["log", "mlp.npz"]


def test_the_example_ends_when_its_data_is_missing(tmp_path):
    status, output = launch(2, EXAMPLE, "--data", "nowhere", folder=tmp_path)
    assert status != 0
    assert "nowhere" in output and "rank 0 has exited" in output
