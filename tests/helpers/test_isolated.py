import os
import signal
import time

import pytest
from isolated import exit_code, isolated, run_python


def test_a_failure_or_a_crash_fails_the_test():
    with pytest.raises(AssertionError, match="ended with 1"):
        isolated(lambda: 1 / 0)()
    with pytest.raises(AssertionError, match="ended with 1"):
        isolated(lambda: pytest.fail("no error was raised"))()
    with pytest.raises(AssertionError, match="ended with -9"):
        isolated(lambda: os.kill(os.getpid(), signal.SIGKILL))()
    with pytest.raises(AssertionError, match="exit status 3"):
        run_python("-c", "raise SystemExit(3)")


def test_a_hang_fails_the_test():
    with pytest.raises(AssertionError, match="still running"):
        exit_code(time.sleep, 1000, timeout=0.2)
