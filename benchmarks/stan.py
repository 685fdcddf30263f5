"""Build and run the Stan baseline, dbm.stan."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fit_timing import SamplerRun, compute_worst_diagnostics
from harness import ROOT, SEED, Settings, count_available_cores, pin_to_one_core
from scipy.special import expit

import hierbandit as hb
from hierbandit._utils.arrays import FloatArray
from hierbandit.cli.demo import simulate_study

_MAKE_FLAGS = ("STANCFLAGS=--O1", "STAN_CPP_OPTIMS=true", "STAN_NO_RANGE_CHECKS=true")
_TIMED_DRAWS = 8


def compile_program(cmdstan_directory: Path) -> Path:
    """Compile the program with Stan's optimisations on, unless its source is unchanged."""
    source = Path(__file__).with_name("dbm.stan")
    program = ROOT / "build" / "dbm"
    source_copy = program.with_suffix(".stan")
    is_unchanged = source_copy.exists() and source_copy.read_text() == source.read_text()
    if not (program.exists() and is_unchanged):
        program.parent.mkdir(exist_ok=True)
        program.unlink(missing_ok=True)
        shutil.copy(source, source_copy)
        command = ["make", *_MAKE_FLAGS, str(program)]
        subprocess.run(command, cwd=cmdstan_directory, check=True, stdout=subprocess.DEVNULL)
    return program


def time_paper_size_gradient(settings: Settings) -> float:
    """Time a gradient at the paper's size over short trajectories, since Stan's first is slow."""
    program = compile_program(settings.cmdstan_directory)
    trials = simulate_study(*settings.paper_size, SEED)
    arguments = (
        f"sample num_warmup=0 num_samples={_TIMED_DRAWS} adapt engaged=0 algorithm=hmc "
        "engine=nuts max_depth=3 stepsize=0.0001 init=0.1"
    )
    with pin_to_one_core():
        draws, stdout, _ = _run_chain(program, _build_data(trials, centred=False), arguments)
    seconds = float(re.findall(r"([\d.]+) seconds \(Sampling\)", stdout)[0])
    return seconds / _count_gradients(draws)


def time_fit(
    program: Path, trials: hb.Trials, *, centred: bool, chains: int, tune: int, draws: int
) -> SamplerRun:
    """Sample with Stan's default NUTS. Its core-seconds are the sum of the chains' times."""
    data = _build_data(trials, centred=centred)
    arguments = f"sample num_warmup={tune} num_samples={draws} save_warmup=true"
    start_time = time.perf_counter()
    with ThreadPoolExecutor(count_available_cores()) as pool:
        results = list(
            pool.map(partial(_run_chain, program, data, arguments), range(1, chains + 1))
        )
    seconds = time.perf_counter() - start_time
    tables, _, chain_seconds = zip(*results, strict=True)
    sampling_tables = [table.iloc[tune:] for table in tables]

    def select_draws(pattern: str) -> FloatArray:
        return np.array([table.filter(regex=pattern) for table in sampling_tables])

    cell_draws = {
        "prior_mean": expit(select_draws(r"^cell\.\d+\.1$")),
        "gamma": expit(select_draws(r"^cell\.\d+\.2$")),
        "b": np.exp(select_draws(r"^cell\.\d+\.3$")),
    }
    return SamplerRun(
        seconds,
        sum(chain_seconds),
        *compute_worst_diagnostics(select_draws("^(log_w|mu|sigma)"), cell_draws),
        divergences=int(select_draws("^divergent__$").sum()),
        sampling_gradients=int(select_draws("^n_leapfrog__$").sum()),
        total_gradients=sum(map(_count_gradients, tables)),
        cell_draws=cell_draws,
    )


def _count_gradients(draws: pd.DataFrame) -> int:
    """Count the leapfrog steps, and the gradient that each draw evaluates at its starting point."""
    return int(draws["n_leapfrog__"].sum()) + len(draws)


def _build_data(trials: hb.Trials, *, centred: bool) -> dict[str, Any]:
    """Return the program's data. Every cell must have equally many games of equal length."""
    cells = trials.games[["subject", "condition"]].drop_duplicates()
    shape = (len(cells), len(trials.games) // len(cells), -1)
    choices = trials.codes.arm.reshape(shape) + 1
    return dict(zip("CGT", choices.shape, strict=True)) | {
        "K": len(trials.arms),
        "E": len(trials.conditions),
        "env": (cells["condition"].cat.codes + 1).tolist(),
        "ch": choices.tolist(),
        "rw": trials.codes.reward.reshape(shape).astype(int).tolist(),
        "centred": int(centred),
    }


def _run_chain(
    program: Path, data: dict[str, Any], arguments: str, chain_id: int = 1
) -> tuple[pd.DataFrame, str, float]:
    """Return one chain's draws, its standard output, and the seconds that its process took."""
    common_arguments = f"id={chain_id} random seed={SEED} data file=data.json output file=draws.csv"
    command = [str(program), *arguments.split(), *common_arguments.split()]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "data.json").write_text(json.dumps(data))
        start_time = time.perf_counter()
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            raise RuntimeError(f"Stan failed:\n{process.stderr}")
        return pd.read_csv(Path(directory, "draws.csv"), comment="#"), process.stdout, seconds
