"""Time gradients on designs with choice sets, against scans written by hand for each design."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from choice_set_scans import STYLES, Games, scan_dbm, scan_delta_rule
from gradient_timing import PARAMETER_VALUES, build_timer, run_interleaved
from harness import SEED, Settings, format_table, pin_to_one_core, run_in_new_process

import hierbandit as hb
from hierbandit.likelihood import Likelihood

_VALUES = PARAMETER_VALUES | {"beta": 3.0, "epsilon_positive": 0.3, "epsilon_negative": 0.1}
_DEFAULT_VALUE = 0.4
# DBM's scan is approximate; the others agree to rounding error.
_RELATIVE_TOLERANCE = 0.02


class Design(NamedTuple):
    """A study of one game per subject, whose trials offer two of `arm_count` arms."""

    title: str
    subject_count: int
    trial_count: int
    arm_count: int
    has_fixed_pairs: bool = True
    transfer_count: int = 0
    has_full_feedback: bool = False
    uses_contexts: bool = False
    has_new_labels: bool = False


SELECTION = Design("Probabilistic selection: 3 pairs, then transfer", 87, 540, 6, True, 180)
TWO_OF_FOUR = Design("Two of four arms, both outcomes shown", 81, 80, 4, False, 0, True)
CUES = Design("Four interleaved cues, as contexts", 296, 120, 8, uses_contexts=True)
MAGNITUDES = Design("Two arms with magnitudes, both outcomes shown", 85, 180, 2, True, 0, True)
NEW_STIMULI = Design("800 stimuli, 4 in each game", 200, 40, 4, has_new_labels=True)
DELTA = hb.Model(hb.RL(), hb.Softmax())
CASES: list[tuple[Design, hb.Model, Callable[..., Any], tuple[Any, ...]]] = [
    (SELECTION, hb.Model(hb.RL(rates="error"), hb.Softmax()), scan_delta_rule, (None,)),
    (SELECTION, hb.Model(hb.RL(fictitious=True), hb.Softmax()), scan_delta_rule, ("fictitious",)),
    (SELECTION, hb.Model(hb.DBM(), hb.PowerSoftmax()), scan_dbm, ()),
    (TWO_OF_FOUR, DELTA, scan_delta_rule, ("seen",)),
    (CUES, DELTA, scan_delta_rule, (None,)),
    (
        MAGNITUDES,
        DELTA.replace(policy=hb.Softmax(covariates=["magnitude"])),
        scan_delta_rule,
        ("seen",),
    ),
    (NEW_STIMULI, DELTA, scan_delta_rule, (None,)),
]


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of gradient timings by design and model."""
    with pin_to_one_core():
        rows = run_in_new_process(time_cases, settings.quick)
    header = ["Value and gradient, simulated", "Games x trials", "Model", "Time"]
    return [format_table([*header, "Best scan by hand / ours"], *rows)]


def time_cases(is_quick: bool) -> list[list[str]]:
    """Return a table row for each of `CASES`."""
    return [
        time_case(design._replace(subject_count=4) if is_quick else design, *case)
        for design, *case in CASES
    ]


def time_case(
    design: Design, model: hb.Model, scan: Callable[..., Any], scan_arguments: tuple[Any, ...]
) -> list[str]:
    """Time `model` and every style of `scan`, after checking that they agree."""
    trials, games = generate_study(design)
    values = {
        name: np.full(design.subject_count, _VALUES.get(name, _DEFAULT_VALUE))
        for name in model.agent.parameters
    }
    parameters = np.array(list(values.values()))
    likelihood = Likelihood.from_trials(model.agent, trials, np.arange(design.subject_count))
    expected = likelihood.value(parameters).sum()
    timers = [build_timer(likelihood.value_and_gradient, parameters)]
    for style in STYLES:
        function = partial(scan, style, design.arm_count, *scan_arguments, games=games)
        np.testing.assert_allclose(jax.jit(function)(values), expected, rtol=_RELATIVE_TOLERANCE)
        timers.append(build_timer(jax.value_and_grad(function), values, repeats=5))
    seconds, *scan_seconds = run_interleaved(*timers)
    size = f"{design.subject_count} x {design.trial_count}"
    timings = [f"{seconds * 1e3:.2f} ms", f"{min(scan_seconds) / seconds:.2f}"]
    return [design.title, size, str(model.agent), *timings]


def generate_study(design: Design) -> tuple[hb.Trials, Games]:
    """Return the same random study for hierbandit and for the scans.

    The arm with the higher reward rate is chosen on 70% of trials.
    """
    rng = np.random.default_rng(SEED)
    shape = (design.trial_count, design.subject_count)
    trial, subject = np.indices(shape)
    has_outcome = trial < design.trial_count - design.transfer_count
    first = rng.integers(design.arm_count, size=shape)
    any_other = (first + rng.integers(1, design.arm_count, size=shape)) % design.arm_count
    offers = np.array([first, np.where(design.has_fixed_pairs & has_outcome, first ^ 1, any_other)])
    rates = rng.uniform(0.1, 0.9, design.arm_count)[offers]
    rewards = (rng.random(offers.shape) < rates).astype(float)
    magnitudes = rng.random(offers.shape)
    position = ((rates[1] > rates[0]) == (rng.random(shape) < 0.7)).astype(int)
    chosen, unchosen = (position, trial, subject), (1 - position, trial, subject)
    games = Games(
        offers[chosen],
        offers[unchosen],
        rewards[chosen],
        rewards[unchosen],
        has_outcome,
        magnitudes[chosen] - magnitudes[unchosen],
    )

    labels = offers % 2 if design.uses_contexts else offers
    labels = labels + design.has_new_labels * design.arm_count * subject
    columns = {"subject": subject, "trial": trial + 1, "choice": labels[chosen], "cue": first // 2}
    for index, side in enumerate(("left", "right")):
        is_seen = has_outcome & (design.has_full_feedback | (position == index))
        columns[side] = labels[index]
        columns[f"{side}_reward"] = np.where(is_seen, rewards[index], np.nan)
        columns[f"{side}_magnitude"] = magnitudes[index]
    trials = hb.read_trials(
        pd.DataFrame({name: array.T.ravel() for name, array in columns.items()}),
        game=None,
        available=["left", "right"],
        reward=["left_reward", "right_reward"],
        context="cue" if design.uses_contexts else None,
        arm_covariates={"magnitude": ["left_magnitude", "right_magnitude"]},
    )
    return trials, jax.device_put(games)
