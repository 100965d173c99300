"""Writers put a snapshot on disk: at once, or from a thread or a process while training goes on.

A writer in the background saves the moment at which it was called. Its failure is raised by its next call or by
``finalize``, and so stops the run.
"""

import atexit
import os
import pickle
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy

from chainer._support.atomic import FilePath, replacing
from chainer.serializers.npz import save_npz

SaveFunction = Callable[..., object]


class Writer:
    """The base of writers."""

    def __call__(self, filename: str, outdir: FilePath, target: Any) -> None:
        """Saves ``target``, a dict of arrays, as ``filename`` in ``outdir``."""
        raise NotImplementedError

    def finalize(self) -> None:
        """Waits until everything is written."""

    def save(self, filename: str, outdir: FilePath, target: Any, savefun: SaveFunction, **kwds: Any) -> None:
        """Calls ``savefun(path, target, **kwds)`` with a scratch path, and gives the file its name once it is whole."""
        path = os.path.join(outdir, filename)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with replacing(path) as scratch:
            savefun(scratch, target, **kwds)


class SimpleWriter(Writer):
    """Saves before it returns. The keywords are passed to ``savefun``."""

    def __init__(self, savefun: SaveFunction = save_npz, **kwds: Any) -> None:
        self._savefun = savefun
        self._kwds = kwds

    def __call__(self, filename: str, outdir: FilePath, target: Any) -> None:
        self.save(filename, outdir, target, self._savefun, **self._kwds)


def _frozen(target: Any) -> Any:
    """The target with copies of its arrays, which may share the memory of the weights being trained."""
    if not isinstance(target, dict):
        return target
    return {key: value.copy() if isinstance(value, numpy.ndarray) else value for key, value in target.items()}


class _BackgroundWriter(Writer):
    """Carries failures from a thread or a process back to the caller."""

    _worker: Any = None

    def __init__(self) -> None:
        self._owner_ = os.getpid()
        self._failures_: Any = self._create_failure_queue_()

    def _create_failure_queue_(self) -> Any:
        return queue.SimpleQueue()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_worker": None}

    def _attempt_(self, function: SaveFunction, /, *args: Any, **kwds: Any) -> None:
        try:
            function(*args, **kwds)
        except BaseException as error:
            if os.getpid() == self._owner_:
                self._failures_.put(error)
            elif self._failures_.empty():  # More might fill the pipe, and block.
                from chainer._support.workers import portable

                self._failures_.put(portable(error))

    def _raise_failure_(self, worker: Any) -> None:
        if not self._failures_.empty():
            raise self._failures_.get()
        code = getattr(worker, "exitcode", None)
        if isinstance(code, int) and code:
            raise RuntimeError(f"the process that writes snapshots died with exit code {code}")


class _InProcess:
    def _create_failure_queue_(self) -> Any:
        from chainer._support.workers import process_context

        return process_context().SimpleQueue()

    def _create_process_(self, function: SaveFunction, args: tuple[Any, ...], kwds: Any, daemon: bool) -> Any:
        from chainer._support.workers import process_context

        return process_context().Process(target=_run_as_worker, args=(function, args, kwds), daemon=daemon)


def _run_as_worker(function: SaveFunction, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
    from chainer._support.workers import become_worker

    become_worker()
    function(*args, **kwds)


class StandardWriter(_BackgroundWriter):
    """Starts a worker for each snapshot, once the last one has finished. A subclass defines ``create_worker``.

    The keywords are passed to ``savefun``, which writes the file.
    """

    def __init__(self, savefun: SaveFunction = save_npz, **kwds: Any) -> None:
        super().__init__()
        self._savefun = savefun
        self._kwds = kwds

    def __call__(self, filename: str, outdir: FilePath, target: Any) -> None:
        self.finalize()
        worker = self.create_worker(filename, outdir, _frozen(target), **self._kwds)
        worker.start()
        self._worker = worker

    def create_worker(self, filename: str, outdir: FilePath, target: Any, **kwds: Any) -> Any:
        """A thread or a process, not yet started, that saves one snapshot."""
        raise NotImplementedError

    def finalize(self) -> None:
        """Waits for the worker, and raises its error if it failed."""
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.join()
            self._raise_failure_(worker)


class ThreadWriter(StandardWriter):
    """Saves each snapshot by ``savefun`` in a new thread."""

    def create_worker(self, filename: str, outdir: FilePath, target: Any, **kwds: Any) -> threading.Thread:
        """A thread, not yet started, that saves one snapshot."""
        args = (self.save, filename, outdir, target, self._savefun)
        return threading.Thread(target=self._attempt_, args=args, kwargs=kwds)


class ProcessWriter(_InProcess, StandardWriter):
    """Saves each snapshot by ``savefun`` in a new process."""

    def create_worker(self, filename: str, outdir: FilePath, target: Any, **kwds: Any) -> Any:
        """A process, not yet started, that saves one snapshot."""
        args = (self.save, filename, outdir, target, self._savefun)
        return self._create_process_(self._attempt_, args, kwds, daemon=False)


class QueueWriter(_BackgroundWriter):
    """Queues snapshots for one worker, which calls ``task(filename, outdir, target)``.

    That is by default ``SimpleWriter(savefun)``. A subclass defines ``create_queue`` and ``create_consumer``.
    """

    def __init__(self, savefun: SaveFunction = save_npz, task: SaveFunction | None = None) -> None:
        super().__init__()
        self._task = self.create_task(savefun) if task is None else task
        self._queue = self.create_queue()
        self._start_()

    def _start_(self) -> None:
        worker = self.create_consumer(self._queue)
        worker.start()
        self._worker = worker
        atexit.register(self.finalize)

    def __call__(self, filename: str, outdir: FilePath, target: Any) -> None:
        self._raise_failure_(self._worker)
        if self._worker is None:
            self._start_()
        self._queue.put([self._task, filename, outdir, _frozen(target)])

    def create_task(self, savefun: SaveFunction) -> SaveFunction:
        """The function that saves one snapshot."""
        return SimpleWriter(savefun)

    def create_queue(self) -> Any:
        """A queue that can be joined."""
        raise NotImplementedError

    def create_consumer(self, q: Any) -> Any:
        """A thread or a process, not yet started, that calls ``consume(q)``."""
        raise NotImplementedError

    def consume(self, q: Any) -> None:
        """Saves the snapshots in the queue until it gives None."""
        while (item := q.get()) is not None:
            self._attempt_(item[0], item[1], item[2], item[3])
            q.task_done()
        q.task_done()

    def finalize(self) -> None:
        """Waits until the queue is empty, and raises the worker's error if it failed."""
        worker, self._worker = self._worker, None
        if worker is None or os.getpid() != self._owner_:
            return
        atexit.unregister(self.finalize)
        self._queue.put(None)
        worker.join()
        if hasattr(self._queue, "cancel_join_thread"):
            self._queue.cancel_join_thread()  # Or what a dead worker left in the queue would block our exit.
        self._raise_failure_(worker)
        self._queue.join()


class ThreadQueueWriter(QueueWriter):
    """Saves snapshots in turn, by ``savefun`` or ``task``, in one thread."""

    def create_queue(self) -> queue.Queue[Any]:
        """A queue between threads."""
        return queue.Queue()

    def create_consumer(self, q: Any) -> threading.Thread:
        """A thread, not yet started, that empties the queue."""
        return threading.Thread(target=self.consume, args=(q,), daemon=True)


class ProcessQueueWriter(_InProcess, QueueWriter):
    """Saves snapshots in turn, in one process. ``savefun`` or ``task`` must be picklable."""

    def create_queue(self) -> Any:
        """A queue between processes."""
        from chainer._support.workers import process_context

        pickle.dumps(self._task)  # The queue would only print this error, and drop the snapshot.
        return process_context().JoinableQueue()

    def create_consumer(self, q: Any) -> Any:
        """A process, not yet started, that empties the queue."""
        return self._create_process_(self.consume, (q,), {}, daemon=True)
