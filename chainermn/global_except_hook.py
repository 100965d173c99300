"""Ending the whole job when one rank fails, since the others would wait for it for ever."""

import functools
import os
import sys
import time
from typing import Any

from chainer._support.extras import require


@functools.cache
def add_hook() -> None:
    """Makes an uncaught exception print its traceback and abort every rank. ``create_communicator`` calls this."""
    world = require("mpi4py.MPI", "mpi").COMM_WORLD
    report = sys.excepthook

    def report_and_abort(*exception: Any) -> None:
        try:
            sys.stdout.flush()
            print(f"Rank {world.rank} of {world.size} failed, so the job is being stopped.", file=sys.stderr)
            report(*exception)
            sys.stderr.flush()
            time.sleep(0.1)  # The launcher drops the output that it has not yet passed on.
        finally:
            world.Abort(1)

    if world.size > 1:
        sys.excepthook = report_and_abort


def add_hook_if_asked() -> None:
    """Adds the hook at once if ``CHAINERMN_FORCE_ABORT_ON_EXCEPTION`` is set."""
    if os.environ.get("CHAINERMN_FORCE_ABORT_ON_EXCEPTION"):
        add_hook()
