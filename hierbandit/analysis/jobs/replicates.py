"""Run many fits on an executor, and cache each result on disk so that a run can resume."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import TypedDict

import pandas as pd
import platformdirs

from hierbandit._utils.progress import Progress
from hierbandit._utils.result_labels import PACKAGE_PATH_PREFIXES
from hierbandit.analysis.jobs.cache import JobResult as JobResult
from hierbandit.analysis.jobs.cache import compute_cache_key, load_result, save_result
from hierbandit.analysis.jobs.workers import JobExecutor, execute_jobs

_JOB_LOCK = threading.Lock()

type Job = Callable[[], JobResult]
"""A callable object whose attributes determine its result."""


class ExecutionOptions(TypedDict, total=False):
    """Options for running repeated fits.

    Attributes
    ----------
    executor
        A `concurrent.futures` executor or a Dask client. By default, a process on each available
        CPU; refits use no more than their fit's ``cores``.
    folder
        The directory of finished replicates. By default, one in the user's cache directory.
    progressbar
        Whether to show progress; by default, true.
    """

    executor: JobExecutor | None
    folder: str | PathLike[str] | None
    progressbar: bool


def run_jobs(
    title: str,
    jobs: Sequence[Job],
    executor: JobExecutor | None = None,
    folder: str | PathLike[str] | None = None,
    progressbar: bool = True,
    *,
    max_workers: int | None = None,
) -> list[JobResult]:
    """Return each job's result. That of a job which raised or crashed is ``{"error": message}``.

    `max_workers` limits the worker processes that are started if `executor` is None.
    """
    cache_directory = Path(folder or platformdirs.user_cache_path("hierbandit") / "replicates")
    cache_directory = cache_directory.expanduser()
    cache_directory.mkdir(parents=True, exist_ok=True)
    paths = [cache_directory / f"{compute_cache_key(job)}.json" for job in jobs]
    results = [load_result(path) for path in paths]
    pending_jobs = {index: job for index, job in enumerate(jobs) if results[index] is None}
    if pending_jobs:
        with (
            Progress(title, shown=progressbar) as progress,
            closing(execute_jobs(_run_job, pending_jobs, executor, max_workers)) as completions,
        ):
            cached_count = len(jobs) - len(pending_jobs)
            progress.start_stage(f"{len(jobs)} replicates", len(jobs), cached_count)
            for index, future in completions:
                if future.cancelled():
                    continue
                error = future.exception()
                if isinstance(error, CancelledError):
                    continue
                if error is None:
                    results[index] = future.result()
                    save_result(paths[index], future.result())
                else:  # An error may be transient, so it is not cached and the next run retries.
                    results[index] = {"error": f"{type(error).__name__}: {error}"}
                progress.advance(1)
    if cancelled_count := results.count(None):
        raise CancelledError(
            f"{title}: the executor cancelled {cancelled_count} of {len(jobs)} replicates, as Dask "
            "does when its client or cluster closes or restarts. Finished replicates are stored in "
            f"{cache_directory}. To resume, repeat the same call with a running executor=."
        )
    return [result for result in results if result is not None]


def build_status_table(
    results: Sequence[JobResult], settings: Sequence[Mapping[str, object]]
) -> pd.DataFrame:
    """Return each replicate's `settings`, ``status`` and ``error``; warn unless all converged."""
    table = pd.DataFrame(settings).assign(
        status=[_get_status(result) for result in results],
        error=[result.get("error", "") for result in results],
    )
    first_error = next(filter(None, table["error"]), "")
    if (table["status"] == "failed").all():
        raise ValueError(f"Every replicate failed. The first error: {first_error}")
    if (table["status"] != "converged").any():
        message = f"{format_status_counts(table)}. Unconverged ones count in the results."
        if first_error:
            message += f" The first error: {first_error}"
        warnings.warn(message, skip_file_prefixes=PACKAGE_PATH_PREFIXES)
    return table


def format_status_counts(status_table: pd.DataFrame) -> str:
    """Return the numbers of all, unconverged and failed replicates in `status_table`."""
    unconverged_count = (status_table["status"] == "unconverged").sum()
    failed_count = (status_table["status"] == "failed").sum()
    return f"{len(status_table)} replicates: {unconverged_count} unconverged, {failed_count} failed"


def _get_status(result: JobResult) -> str:
    if "error" in result:
        return "failed"
    return "converged" if result["converged"] else "unconverged"


def _run_job(job: Job) -> JobResult:
    # PyTensor is not thread-safe.
    with _JOB_LOCK, warnings.catch_warnings(action="ignore"):
        return job()
