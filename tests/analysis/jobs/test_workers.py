"""Worker counts, crashed workers and cancelled futures, in recovery, power and refits."""

import os
import signal
import threading
import time
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import loky
import pytest

import hierbandit as hb
from hierbandit.analysis.jobs.replicates import run_jobs

MODEL = hb.Model.load("rl", prior_mean=0.4, b=4)
TASK = hb.Task(2, 5, 2, {"a": hb.BetaRates(2, 2), "b": hb.BetaRates(2, 2)})
RESULT = {"p_above": 0.99, "converged": True}


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class ProcessJob:
    """Returns its index and JAX_PLATFORMS. Job 2 kills its worker; job 1 waits for that."""

    index: int
    marker_path: Path

    def __call__(self):
        if self.index == 2:
            self.marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if self.index == 1:
            wait_until(self.marker_path.exists)
            time.sleep(0.5)
        return {"index": self.index, "platforms": os.environ.get("JAX_PLATFORMS")}


class StubExecutor(Executor):
    """Completes the first ``completed_count`` jobs with ``RESULT``, and cancels the others."""

    def __init__(self, completed_count):
        self.completed_count = completed_count
        self.jobs = []

    def submit(self, function, job):
        future = Future()
        self.jobs.append(job)
        if len(self.jobs) <= self.completed_count:
            future.set_result(RESULT)
        else:
            future.cancel()
            future.set_running_or_notify_cancel()
        return future


@pytest.fixture
def stub_processes(monkeypatch):
    """Replace loky's processes by threads whose jobs fail, and list each executor's size."""
    worker_counts = []

    def fail_job():
        time.sleep(0.2)
        raise ValueError("stub worker")

    class StubPool(ThreadPoolExecutor):
        def __init__(self, max_workers, **_):
            super().__init__(max_workers)
            worker_counts.append(max_workers)

        def submit(self, *_):
            return super().submit(fail_job)

        def shutdown(self, **_):
            super().shutdown()

    monkeypatch.setattr(loky, "ProcessPoolExecutor", StubPool)
    monkeypatch.setattr(loky, "get_reusable_executor", StubPool)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return worker_counts


def compute_power(**options):
    options = {"sd": 0.5, "n_subjects": 400, "replicates": 5, "progressbar": False} | options
    return hb.power(MODEL, TASK, "epsilon", (0.3, 0.4), **options)


@pytest.mark.parametrize(("cpu_count", "job_count", "expected"), [(3, 8, 3), (64, 2, 2)])
def test_power_container_quota_limits_workers_to_cpus_and_jobs(
    stub_processes, monkeypatch, cpu_count, job_count, expected
):
    monkeypatch.setattr(loky, "cpu_count", lambda: cpu_count)
    with pytest.raises(ValueError, match="stub worker"):
        compute_power(replicates=job_count)
    assert sum(stub_processes) == expected


@pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
def test_elpd_fit_with_cores_limits_refit_workers(short_fit, stub_processes, monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)
    fit = replace(short_fit, options=replace(short_fit.options, cores=2))
    with pytest.raises(ValueError, match="stub worker"):
        hb.elpd(fit, "kfold", folds=5, progressbar=False)
    assert sum(stub_processes) == 2


@pytest.mark.parametrize("has_executor", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.extended
def test_run_jobs_dead_worker_fails_only_its_job(tmp_path, monkeypatch, has_executor):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    jobs = [ProcessJob(index, tmp_path / "killed") for index in range(8)]
    executor = loky.ProcessPoolExecutor(2) if has_executor else None
    results = run_jobs("Jobs", jobs, executor, progressbar=False)
    assert [result.get("index") for result in results] == [0, 1, None, 3, 4, 5, 6, 7]
    assert "SIGKILL" in results[2]["error"]
    assert results[-1]["platforms"] == "cpu"


def test_power_cancelled_futures_explains_how_to_resume(tmp_path):
    with pytest.raises(
        CancelledError, match=r"cancelled 3 of 5 .* To resume, repeat the same call"
    ):
        compute_power(executor=StubExecutor(2), folder=tmp_path)
    executor = StubExecutor(3)
    assert compute_power(executor=executor, folder=tmp_path)["power"].item() == 1
    assert len(executor.jobs) == 3


@pytest.mark.slow
@pytest.mark.parametrize("action", ["cancel", "close"])
def test_power_dask_client_cancels_explains_how_to_resume(action):
    from distributed import Client, Future

    with Client(n_workers=0, host="127.0.0.1", dashboard_address=None) as client:

        def cancel_futures():
            wait_until(lambda: len(client.cluster.scheduler.tasks) == 5)
            if action == "close":
                client.close()
            else:
                client.cancel([Future(key, client) for key in list(client.futures)])

        thread = threading.Thread(target=cancel_futures)
        thread.start()
        with pytest.raises(CancelledError, match="To resume"):
            compute_power(executor=client)
        thread.join()
