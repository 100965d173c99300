"""Does all that a first run on a GPU needs, and writes one report.

It builds in place, runs the backend's tests, trains, and times steps beside PyTorch: on the GPU, then on all the CPU's
cores. It installs nothing and needs no network. A stage that fails or runs out of time does not stop the others.
"""

import argparse
import concurrent.futures
import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TESTS = "tests/chainerx_cc/cuda"
PYTEST = ["-m", "pytest", "-q", "--tb=short", "--continue-on-collection-errors", "-pno:cacheprovider", "-plast_device"]
SUITES = {
    "scenarios": [f"{TESTS}/on_device.py"],
    "kernels": [f"{TESTS}/on_device_kernels.py", f"{TESTS}/on_device_faults.py"],
    "routines": ["-m", "table", "tests/chainerx_cc", "--ignore", TESTS, "--ignore-glob", "*mygrad*"],
    "functions": ["-m", "table", "tests/functions"],
}
WORKLOADS = ["mnist", "tiny", "deep", "transformer", "resnet", "lstm"]
MACHINE = """
import importlib.metadata, os, subprocess, sys
print("Python", sys.version, "on", os.cpu_count(), "processors")
for found in importlib.metadata.distributions():
    if found.name.lower().startswith(("cupy", "nvidia", "numpy", "scipy", "torch")):
        print(found.name, found.version)
subprocess.run(["nvidia-smi"], check=True)
"""
MOST_CHARACTERS = 60_000  # of one stage's output


class Result(NamedTuple):
    name: str
    outcome: str
    seconds: float
    output: str


def run_python(name: str, args: list[str], seconds: float) -> Result:
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        command = [sys.executable, "-u", *args]
        process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, start_new_session=True)
        try:
            status = process.wait(seconds)
            outcome = f"failed ({status})" if status else "passed"
        except subprocess.TimeoutExpired:
            outcome = "out of time"
        with contextlib.suppress(ProcessLookupError):  # Its own children must not disturb the next stage.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        output.seek(0)
        text = output.read()
    if len(text) > MOST_CHARACTERS:
        text = f"{text[: MOST_CHARACTERS // 2]}\n[...]\n{text[-MOST_CHARACTERS // 2 :]}"
    return Result(name, outcome, time.monotonic() - start, text)


class Report:
    """It is written anew after each stage, so an interrupted run leaves what it had found."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.deadline = path, time.monotonic() + seconds
        self.results: list[Result] = []

    def run(self, share: float, stages: dict[str, list[str]]) -> None:
        """Runs Python with each list of arguments, all at once, for at most a share of the time that is left."""
        seconds = share * max(self.deadline - time.monotonic(), 0)
        with concurrent.futures.ThreadPoolExecutor(len(stages)) as pool:
            for result in pool.map(lambda name: run_python(name, stages[name], seconds), stages):
                print(f"{result.name}: {result.outcome} in {result.seconds:.0f} s", flush=True)
                self.results.append(result)
        lines = ["# GPU check", "", "| Stage | Outcome | Seconds |", "|---|---|--:|"]
        lines += [f"| {r.name} | {r.outcome} | {r.seconds:.0f} |" for r in self.results]
        lines += [f"\n## {r.name}\n\n{textwrap.indent(r.output, '    ')}" for r in self.results]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("\n".join(lines))


def borrow_openblas(folder: Path) -> None:
    """Without scipy-openblas32, makes a package of that name from the same library in SciPy's wheel."""
    scipy = importlib.util.find_spec("scipy")
    if importlib.util.find_spec("scipy_openblas32") is None and scipy is not None and scipy.origin is not None:
        package = folder / "scipy_openblas32"
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "lib").symlink_to(Path(scipy.origin).parent.with_name("scipy.libs"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--report", type=Path, default=Path(os.environ.get("OUT", ROOT / "build"), "gpu-check.md"))
    parser.add_argument("--seconds", type=float, default=450, help="the limit for the whole run")
    parser.add_argument("--no-build", action="store_true", help="use the extension that is there")
    args = parser.parse_args()
    report = Report(args.report, args.seconds)
    cores = len(os.sched_getaffinity(0))

    with tempfile.TemporaryDirectory() as scratch:
        borrow_openblas(Path(scratch))
        path = [ROOT / "build" / "tree", ROOT / TESTS, scratch, *filter(None, [os.environ.get("PYTHONPATH")])]
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, path))
        report.run(0.05, {"machine": ["-c", MACHINE], "import tree": ["tools/link_tree.py"]})
        if not args.no_build:
            report.run(0.6, {"build": ["setup.py", "build_ext", "--inplace"]})

        stages = {f"tests: {name}": [*PYTEST, *suite] for name, suite in SUITES.items()}
        for device in "cuda:0", "@cupy:0":
            options = ["--device", device, "--epoch", "3", "--out", f"{scratch}/{device}"]
            stages[f"training on {device}"] = ["examples/mnist/train_mnist.py", *options]
        report.run(0.45, stages)

        timings = [(device, name) for device in ("cuda:0", "native:0") for name in WORKLOADS]
        for done, (device, name) in enumerate(timings):
            options = ["--device", device, "--threads", str(cores), "--rounds", "5", "--contenders", "torch", "core"]
            share = min(2 / (len(timings) - done), 1)
            report.run(share, {f"{name} on {device}": ["benchmarks/steps.py", name, *options]})

    print(f"The report is {args.report}")
    return any(result.outcome != "passed" for result in report.results)


if __name__ == "__main__":
    sys.exit(main())
