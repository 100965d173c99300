"""A process of its own, for a test that may crash or hang, or that changes the process for good."""

import contextlib
import functools
import multiprocessing
import os
import signal
import subprocess
import sys

TIMEOUT = 180


def exit_code(function, *args, timeout=TIMEOUT):
    """Calls function in a fork. Gives 0 if it returned, 1 if it raised, and -N if signal N ended it."""

    def lead_a_group():
        os.setpgid(0, 0)
        function(*args)

    process = multiprocessing.get_context("fork").Process(target=lead_a_group)
    process.start()
    try:
        process.join(timeout)
        assert process.exitcode is not None, f"still running after {timeout} s"
        return process.exitcode
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def isolated(test):
    """Decorates a test so that its body runs in a fork. Fixtures and parameters work as usual."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        code = exit_code(functools.partial(test, *args, **kwargs))
        assert code == 0, f"the test's process ended with {code}; see its stderr"

    return run


def run_python(*args, status=0, timeout=TIMEOUT, env=None, **options):
    """Runs a new interpreter, with env added to the environment, and checks its exit status unless that is None."""
    command, env = [sys.executable, *map(str, args)], {**os.environ, **(env or {})}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout, **options)
    assert status in (None, result.returncode), f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    return result
