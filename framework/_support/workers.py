"""Threads and processes that run functions for the main thread, and can neither hang it nor outlive it."""

import contextlib
import itertools
import multiprocessing
import multiprocessing.connection
import os
import pickle
import queue
import random
import signal
import socket
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy
import numpy.random  # now, and not in the middle of a fork

# Held to start or reap a child: one forked meanwhile would inherit the other's socket, and two threads that reap the
# same child confuse multiprocessing. It is re-entrant because the garbage collector may close a pool at any moment.
_children = threading.RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_children=threading.RLock()))


def _numpys_lock() -> Any:
    return numpy.random.get_bit_generator().lock  # type: ignore[attr-defined]


# NumPy draws without the GIL, so a child forked meanwhile would inherit the generator's lock and nobody to release it.
os.register_at_fork(
    before=lambda: _numpys_lock().acquire(),
    after_in_parent=lambda: _numpys_lock().release(),
    after_in_child=lambda: _numpys_lock().release(),
)


def process_context(method: str | None = None) -> Any:
    """How to start workers: as the user chose, or else on Linux by forking, which needs nothing to be picklable."""
    usual = "fork" if sys.platform == "linux" else None
    return multiprocessing.get_context(method or multiprocessing.get_start_method(allow_none=True) or usual)


def become_worker() -> None:
    """Leaves Ctrl-C to the parent process, and makes this one exit when the parent does, even if it is killed."""
    parent = multiprocessing.parent_process()
    if parent is None or threading.current_thread() is not threading.main_thread():
        return

    def follow_parent() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def seed_worker(seed: int) -> None:
    """Seeds NumPy's and Python's global generators, which forked workers would otherwise share."""
    numpy.random.seed(seed)
    random.seed(seed)


def portable(error: BaseException) -> BaseException:
    """The error, with its traceback as a note, in a form that can be sent to another process."""
    details = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker process:\n{details[-8000:]}")
    return error


_ALIGNMENT = 64


def _encode(value: Any) -> list[memoryview]:
    """A pickle, and then the memory of its large arrays, which is sent and received without further copies."""
    large: list[memoryview] = []

    def keep_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < 1 << 16:
            return True
        large.append(buffer.raw())
        return False

    return [memoryview(pickle.dumps(value, 5, buffer_callback=keep_inside)), *large]


def _decode(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def _send(channel: socket.socket, parts: list[memoryview]) -> None:
    channel.sendall(numpy.array([len(parts), *map(len, parts)], numpy.int64).tobytes())
    for part in parts:
        channel.sendall(part)
        channel.sendall(bytes(-len(part) % _ALIGNMENT))


def _receive(channel: socket.socket) -> list[Any]:
    def read(count: int, dtype: Any) -> numpy.ndarray:
        data = numpy.empty(count, dtype)
        rest = data.view(numpy.uint8).data
        while rest:
            # One call for the whole message: reading piece by piece would wait for the GIL after each.
            received = channel.recv_into(rest, min(len(rest), 1 << 30), socket.MSG_WAITALL)
            if not received:
                raise EOFError
            rest = rest[received:]
        return data

    sizes = read(read(1, numpy.int64).item(), numpy.int64).tolist()
    starts = [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]
    data = read(starts[-1], numpy.uint8)
    return [data[start : start + size] for start, size in zip(starts, sizes)]


def _serve(function: Callable[..., Any], channel: socket.socket) -> None:
    become_worker()
    channel.setblocking(True)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = _receive(channel)
            try:
                reply = _encode((function(*_decode(request)), None))
            except Exception as error:
                reply = _encode((None, portable(error)))
            _send(channel, reply)


class Subprocess:
    """A function that runs in a child process, which is replaced after ``max_calls`` calls if that is given."""

    def __init__(self, function: Callable[..., Any], max_calls: int | None = None, method: str | None = None) -> None:
        self._function, self._max_calls = function, max_calls
        self._context = process_context(method)
        self._closed = False
        self._start()

    def _start(self) -> None:
        with _children:
            if self._closed:
                raise RuntimeError("the worker process has been shut down")
            ours, theirs = socket.socketpair()
            ours.setblocking(True)
            process = self._context.Process(target=_serve, args=(self._function, theirs), daemon=True)
            with theirs, contextlib.ExitStack() as on_failure:
                on_failure.callback(ours.close)
                process.start()
                on_failure.pop_all()
            self._channel, self._process, self._calls = ours, process, 0

    def _stop(self) -> None:
        with _children:
            self._process.kill()
            self._process.join(5)
            self._channel.close()

    def _exit_code(self, timeout: float) -> int | None:
        with _children:
            self._process.join(timeout)
            return self._process.exitcode

    def __call__(self, *args: Any) -> Any:
        if self._calls == self._max_calls:
            self._stop()
            self._start()
        self._calls += 1
        request = _encode(args)
        try:
            _send(self._channel, request)
            while not multiprocessing.connection.wait([self._channel], 1):
                if self._exit_code(0) is not None:  # A process that it forked may still hold the socket open.
                    raise EOFError
            reply = _receive(self._channel)
        except (EOFError, OSError):
            raise RuntimeError(
                f"worker process {self._process.pid} died with exit code {self._exit_code(1)}; "
                "-9 often means that memory ran out"
            ) from None
        result, error = _decode(reply)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Ends the process at once."""
        with _children:
            self._closed = True
            self._stop()


def _work(function: Callable[..., Any], tasks: queue.SimpleQueue[Any]) -> None:
    for future, args in iter(tasks.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args))
            except BaseException as error:
                future.set_exception(error)
        del future, args


def _shut_down(functions: Sequence[Callable[..., Any]], tasks: queue.SimpleQueue[Any], owner: int) -> None:
    if os.getpid() != owner:
        return
    with contextlib.suppress(queue.Empty):
        while True:
            tasks.get_nowait()[0].cancel()
    for function in functions:
        tasks.put(None)
        if isinstance(function, Subprocess):
            function.close()


class Pool:
    """A thread for each function, all taking calls from one queue.

    The standard executors would wait at exit for a call that hangs, and cannot kill their processes.
    """

    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self.size = len(functions)
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for function in functions:
            threading.Thread(target=_work, args=(function, self._tasks), daemon=True).start()
        self.close = weakref.finalize(self, _shut_down, functions, self._tasks, os.getpid())

    def submit(self, *args: Any) -> Future[Any]:
        """Queues a call for the first thread that is free."""
        future: Future[Any] = Future()
        self._tasks.put((future, args))
        return future
