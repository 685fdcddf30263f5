"""Compare the likelihood's values and timings on a GPU with those on one CPU core."""

import os
import subprocess
from typing import NamedTuple
from unittest.mock import patch

import jax
import numpy as np
from gradient_timing import build_gradient_call, time_function
from harness import SEED, Settings, format_table, pin_to_one_core, run_in_new_process

import hierbandit as hb
from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.compilation import compile_once
from hierbandit.cli.demo import simulate_study


class Case(NamedTuple):
    """A named model, and the trials on which to evaluate it."""

    model_name: str
    design: str
    trials: hb.Trials


class Measurement(NamedTuple):
    """The seconds of a call, and its values and gradients by cell."""

    seconds: float
    outputs: FloatArray


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of gradients, and the GPU's name."""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    gpu_name = subprocess.check_output(command, text=True).splitlines()[0]
    return [
        compare_platforms(build_cases(settings)),
        f"The GPU: {gpu_name}, under JAX {jax.__version__}.",
    ]


def build_cases(settings: Settings) -> list[Case]:
    """Simulate the trials of each row of the table."""
    rates = hb.BetaRates(2, 2)
    game_count = 3 if settings.quick else 100
    paper_trials = simulate_study(*settings.paper_size, SEED)

    def build_long_game_case(
        model_name: str, n_trials: int, losses: hb.BetaRates | None = None
    ) -> Case:
        task = hb.Task(2, n_trials, 1, rates, losses)
        trials = hb.Model.load("delta").simulate(task, game_count, seed=SEED, epsilon=0.3, beta=4)
        return Case(model_name, f"{game_count} games of {n_trials:,}", trials)

    return [
        *(Case(name, "the paper's size", paper_trials) for name in ("dbm", "fbm", "rl")),
        build_long_game_case("dbm", 200),
        build_long_game_case("dbm", 2000),
        build_long_game_case("rl", 200),
        build_long_game_case("hgf", 200, losses=rates),
    ]


def compare_platforms(cases: list[Case]) -> str:
    """Return a table of each case's timings on one core and on the GPU, and their difference."""
    with pin_to_one_core():
        cpu_measurements = measure_on_platform("cpu", cases)
    gpu_measurements = measure_on_platform("cuda", cases)
    rows = [
        (
            f"`{case.model_name}`, {case.design}",
            f"{cpu.seconds * 1e3:.1f} ms",
            f"{gpu.seconds * 1e3:.1f} ms",
            f"{cpu.seconds / gpu.seconds:.2f}",
            f"{np.max(np.abs(gpu.outputs - cpu.outputs) / (1 + np.abs(cpu.outputs))):.0e}",
        )
        for case, cpu, gpu in zip(cases, cpu_measurements, gpu_measurements, strict=True)
    ]
    columns = ("One core", "GPU", "One core / GPU", "Largest relative difference")
    return format_table(("Value and gradient, simulated", *columns), *rows)


def measure_on_platform(platform: str, cases: list[Case]) -> list[Measurement]:
    """Measure `cases` in a new process in which JAX uses only `platform`."""
    with patch.dict(os.environ, JAX_PLATFORMS=platform, XLA_PYTHON_CLIENT_PREALLOCATE="false"):
        return run_in_new_process(measure_cases, cases)


def measure_cases(cases: list[Case]) -> list[Measurement]:
    """Evaluate and time each case's value and gradient."""
    measurements = []
    for case in cases:
        function, parameters = build_gradient_call(case.model_name, case.trials)
        outputs = compile_once(function, parameters)(parameters)
        measurements.append(Measurement(time_function(function, parameters), np.vstack(outputs)))
    return measurements
