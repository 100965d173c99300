"""Ending the job when a rank can no longer be heard. MPI would wait for it for as long as TCP does, or for ever."""

import atexit
import faulthandler
import math
import os
import sys
import threading
import time
from typing import Any, NoReturn

from chainer._support.extras import require

_LONGEST_PAUSE = 1.0
_ALIVE, _LEAVING = 0, 1  # The tags of the messages, which are empty.


class Watchdog:
    """A thread that sends signs of life to the next rank of a ring, and expects them from the previous one."""

    _all: list["Watchdog"] = []

    def __init__(self, mpi: Any, mpi_comm: Any, timeout: float) -> None:
        self._mpi, self._comm, self.timeout = mpi, mpi_comm.Dup(), timeout
        self._process, self._leaving = os.getpid(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="chainermn watchdog", daemon=True)
        self._thread.start()

    @classmethod
    def watch(cls, mpi_comm: Any, timeout: float) -> None:
        """Starts one for these ranks, or changes the timeout of the one that they have."""
        mpi = require("mpi4py.MPI", "mpi")
        if mpi_comm.size == 1 or mpi.Query_thread() < mpi.THREAD_MULTIPLE:
            return
        for each in cls._all:
            if each._comm.Compare(mpi_comm) != mpi.UNEQUAL:
                each.timeout = timeout
                return
        if not cls._all:
            atexit.register(cls._stop_all)
            # A program may also call MPI.Finalize itself, which begins by deleting this attribute.
            mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: cls._stop_all()), None)
        cls._all.append(cls(mpi, mpi_comm, timeout))

    @classmethod
    def _stop_all(cls) -> None:
        ours = [each for each in cls._all if each._process == os.getpid()]  # A forked child has no such threads.
        for each in ours:
            each._leaving.set()
        for each in ours:
            each._thread.join()

    def _run(self) -> None:
        comm, status = self._comm, self._mpi.Status()
        following, preceding = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
        sending: list[Any] = []
        has_left, is_listening, silence = False, True, 0.0
        while not has_left or is_listening:
            pause = min(self.timeout / 10, _LONGEST_PAUSE)
            if has_left:
                time.sleep(pause := pause / 100)
            else:
                has_left = self._leaving.wait(pause)
                sending = [request for request in sending if not request.Test()]
                sending.append(comm.Isend(b"", following, _LEAVING if has_left else _ALIVE))
            # Pauses are counted and not the clock, so that a job which was suspended as a whole goes on.
            silence += pause
            while is_listening and any(comm.Iprobe(preceding, status=status) for _ in range(3)):
                comm.Recv(bytearray(), preceding, status.tag)
                is_listening, silence = status.tag == _ALIVE, 0.0
            if is_listening and silence > self.timeout:
                self._abort(preceding)
        self._mpi.Request.Waitall(sending)

    def _abort(self, silent: int) -> NoReturn:
        try:
            print(
                f"Rank {self._comm.rank} has heard nothing from rank {silent} for {self.timeout:g} s, so the job is "
                "being stopped. If that rank was only busy, raise create_communicator's timeout.",
                file=sys.stderr,
                flush=True,
            )
            time.sleep(0.1)  # The launcher drops the output that it has not yet passed on.
            # Abort needs the launcher, which may be beyond the break too.
            faulthandler.dump_traceback_later(2, exit=True, file=2)
            self._mpi.COMM_WORLD.Abort(1)
        finally:
            os._exit(1)


def checked_timeout(timeout: float | None) -> float:
    """The seconds that were given, or else those of ``CHAINERMN_TIMEOUT``, or else five minutes."""
    given = os.environ.get("CHAINERMN_TIMEOUT") or 300 if timeout is None else timeout
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise ValueError(f"the timeout (or CHAINERMN_TIMEOUT) must be a positive number of seconds, not {given!r}")
    return seconds
