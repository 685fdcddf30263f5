"""Parameter recovery and model recovery, including interrupted and failed runs."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import planned_study
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from synchronous_executor import SynchronousExecutor

import hierbandit as hb

pytestmark = pytest.mark.filterwarnings("ignore:.* replicates. .* unconverged")
MODEL = hb.Model.load("rl", prior_mean=0.4, b=4)
TASK = hb.Task(2, 15, 20, hb.BetaRates(2, 2))


def run_recovery(replicate_count, **execution_options):
    return hb.recover_parameters(
        MODEL,
        TASK,
        8,
        truth={"epsilon": hb.Population(0.3, sd=1)},
        replicates=replicate_count,
        sampler={"chains": 2, "draws": 50},
        progressbar=False,
        **execution_options,
    )


@pytest.mark.extended
def test_recover_parameters_short_chains_counts_unconverged_and_resumes(tmp_path):
    executor = SynchronousExecutor()
    with pytest.warns(UserWarning, match="2 replicates: 2 unconverged, 0 failed"):
        recovery = run_recovery(2, executor=executor, folder=tmp_path)
    summary = recovery.summary()
    assert summary.columns.name == "simulated data, 2 replicates: 2 unconverged, 0 failed"
    correlations = [
        stats.pearsonr(rows["link_truth"], rows["link_median"]).statistic
        for _, rows in recovery.estimates.groupby("replicate")
    ]
    assert_allclose(summary.loc["epsilon", "correlation"], np.mean(correlations))
    assert summary.loc["epsilon", "correlation"] > 0.8
    assert summary.loc["epsilon", "coverage"] > 0.7
    assert recovery.trade_offs().shape == (1, 1)

    # Only the replicate whose file is truncated runs again.
    next(tmp_path.glob("*.json")).write_text('{"format": 1, "res')
    resumed = run_recovery(2, executor=executor, folder=tmp_path)
    pd.testing.assert_frame_equal(resumed.estimates, recovery.estimates)
    assert len(executor.jobs) == 3


@pytest.mark.extended
def test_recover_parameters_trials_in_worker_process_recovers_learning_rates(tmp_path):
    trials = planned_study.read_table(planned_study.build_table(repeat_count=60))
    recovery = hb.recover_parameters(
        hb.Model(hb.RL(), hb.Softmax(), prior_mean=0.5, beta=6),
        trials,
        8,
        schedule=planned_study.RATES,
        truth={"epsilon": hb.Population(0.2, sd=1.2)},
        replicates=1,
        sampler={"chains": 2, "draws": 50},
        folder=tmp_path,
        progressbar=False,
    )
    assert len(recovery.estimates) == 8
    assert recovery.summary().loc["epsilon", "correlation"] > 0.8


def test_recover_models_invalid_schedule_raises_before_any_job():
    trials = planned_study.read_table(planned_study.build_table())
    models = {"delta": hb.Model(hb.RL(), hb.Softmax()), "dbm": hb.Model.load("dbm")}
    executor = SynchronousExecutor([])
    with pytest.raises(ValueError, match="is unknown in row"):
        hb.recover_models(models, trials, schedule={"A": 0.8}, executor=executor)
    with pytest.raises(ValueError, match="rewards must be 0 or 1"):
        hb.recover_models(models, trials, schedule=hb.ArmMeans([0, 1], 1), executor=executor)
    assert not executor.jobs


def test_recover_models_failed_replicate_is_counted_and_excluded():
    elpd_pairs = [[0, -1], [0, -1], [0, -1], [-1, 0], [0, -1]]
    executor = SynchronousExecutor([{"elpd": pair, "converged": True} for pair in elpd_pairs])
    with pytest.warns(UserWarning, match="1 failed.* StopIteration"):
        recovery = hb.recover_models(
            {"a": MODEL, "b": MODEL}, TASK, 5, replicates=3, executor=executor
        )
    assert_allclose(recovery.confusion(), [[1, 0], [0.5, 0.5]])
    assert_allclose(recovery.inversion(), [[2 / 3, 1 / 3], [0, 1]])
    assert "6 replicates: 0 unconverged, 1 failed" in repr(recovery)


def test_recover_parameters_invalid_settings_raises():
    with pytest.raises(ValueError, match="not 'cores'"):
        hb.recover_parameters(MODEL, TASK, 5, sampler={"cores": 2})
    with pytest.raises(ValueError, match=r"Every replicate failed.* epsilon must be"):
        hb.recover_parameters(MODEL, TASK, 5, truth={"epsilon": 3}, executor=SynchronousExecutor())


@pytest.mark.slow
def test_recover_parameters_killed_run_resumes_with_identical_estimates(tmp_path):
    from distributed import Client

    killed_directory = tmp_path / "killed"
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; from test_recovery import run_recovery; "
        f"run_recovery(6, folder={str(killed_directory)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while len(list(tmp_path.glob("killed/*.json"))) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    # This process has compiled for other studies, which must not affect the remaining replicates.
    executor = SynchronousExecutor()
    resumed = run_recovery(6, executor=executor, folder=killed_directory)
    assert 0 < len(executor.jobs) <= 4
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        uninterrupted = run_recovery(6, executor=client, folder=tmp_path / "dask")
    pd.testing.assert_frame_equal(resumed.estimates, uninterrupted.estimates, check_exact=True)
