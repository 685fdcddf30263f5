"""Run jobs on an executor or in local worker processes, so that a crash fails only its own job."""

import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Protocol

import loky

from hierbandit._utils.parallelism import count_cores

_WORKER_ENVIRONMENT = {
    # With a GPU build of JAX, each worker would otherwise preallocate most of the GPU's memory.
    "JAX_PLATFORMS": "cpu",
    # Compiled executables use memory, which loky would treat as a leak and restart the worker for.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
}
# Terminates the workers of a parent process that was killed.
_IDLE_TIMEOUT_SECONDS = 60


class DaskClient(Protocol):
    """The part of `distributed.Client` that is needed to run jobs."""

    def get_executor(self, *, pure: bool) -> Executor:
        """Return an executor that submits to the cluster."""


type JobExecutor = Executor | DaskClient
type Completions[T] = Generator[tuple[int, Future[T]]]
"""Yields each job's index with its future, once that is done or cancelled."""


def execute_jobs[J, T](
    function: Callable[[J], T],
    jobs: Mapping[int, J],
    executor: JobExecutor | None = None,
    max_workers: int | None = None,
) -> Completions[T]:
    """Call ``function`` on each job, given by index. Closing the generator cancels the rest.

    Parameters
    ----------
    executor
        A `concurrent.futures` executor, a Dask client, or None for local worker processes.
    max_workers
        A limit on local worker processes, in addition to the CPU count and the number of jobs.
    """
    remaining_jobs = dict(jobs)
    if executor is not None:
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        submit: Callable[..., Future[T]] = executor.submit
        with closing(_submit_jobs(partial(submit, function), jobs)) as completions:
            for index, future in completions:
                # A process pool fails all its jobs when one worker dies, so those are rerun below.
                if future.cancelled() or not isinstance(future.exception(), BrokenProcessPool):
                    del remaining_jobs[index]
                    yield index, future
        max_workers = getattr(executor, "_max_workers", max_workers)
    if remaining_jobs:
        worker_count = min(count_cores(None), count_cores(max_workers), len(remaining_jobs))
        with closing(_IsolatedProcessPool(worker_count)) as pool:
            yield from _submit_jobs(partial(pool.submit, function), remaining_jobs)


def _submit_jobs[J, T](submit: Callable[[J], Future[T]], jobs: Mapping[int, J]) -> Completions[T]:
    # Unlike as_completed, callbacks also report futures that shutdown(cancel_futures=True) cancels.
    completed: SimpleQueue[tuple[int, Future[T]]] = SimpleQueue()
    futures = []

    def enqueue_completion(index: int, future: Future[T]) -> None:
        completed.put((index, future))

    try:
        for index, job in jobs.items():
            try:
                future = submit(job)
            except BrokenProcessPool as error:
                future = Future()
                future.set_exception(error)
            futures.append(future)
            future.add_done_callback(partial(enqueue_completion, index))
        for _ in futures:
            yield completed.get()
    finally:
        for future in futures:
            future.cancel()


class _IsolatedProcessPool:
    """A pool in which each worker is a one-process executor, whose crash breaks no other."""

    def __init__(self, worker_count: int) -> None:
        self._threads = ThreadPoolExecutor(worker_count)
        self._worker_by_thread: dict[int, loky.ProcessPoolExecutor] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def submit[J, T](self, function: Callable[[J], T], job: J) -> Future[T]:
        """Schedule ``function(job)`` on the next free worker."""
        return self._threads.submit(self._run_job, function, job)

    def close(self) -> None:
        """Cancel the pending jobs, and stop the workers without waiting for their running jobs."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
            for worker in self._worker_by_thread.values():
                worker.shutdown(kill_workers=True)

    def _run_job[J, T](self, function: Callable[[J], T], job: J) -> T:
        thread_id = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if thread_id not in self._worker_by_thread:
                self._worker_by_thread[thread_id] = loky.ProcessPoolExecutor(
                    1, timeout=_IDLE_TIMEOUT_SECONDS, env=_WORKER_ENVIRONMENT
                )
            future: Future[T] = self._worker_by_thread[thread_id].submit(function, job)
        try:
            return future.result()
        except BrokenProcessPool:
            with self._lock:
                self._worker_by_thread.pop(thread_id).shutdown()
            raise
