"""Sample a posterior, going on with more draws or more care until it converges."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from hierbandit._utils.progress import Progress
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.adaptation.warmup import FIRST_ROUNDS, FURTHER_ROUNDS, WarmupAdaptation
from hierbandit.mcmc.chains import Chains, DrawBatch
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.mcmc.draws import PosteriorDraws
from hierbandit.mcmc.posterior import Posterior
from hierbandit.mcmc.reparameterization.transform import Reparameterization
from hierbandit.specification.hierarchy import Hierarchy

TARGET_ACCEPT = 0.8
# The budget of a fit with no `draws`: its restarts after a divergence and for a stuck subject, and
# the draws a chain after which it is checked.
RESTARTS, FRESH_STARTS = 6, 4
CHECKPOINTS = (250, 350, 500, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000)
# The ESS below which a subject is stuck, and below which the chains disagree about the group.
_STUCK, _APART = 100, 25
# The group's ESS per draw below which short trajectories are no saving.
_BRISK_ENOUGH = 0.4
_STRETCH = 50


def sample_posterior(
    hierarchy: Hierarchy, likelihood: Likelihood, options: SamplerOptions, progress: Progress
) -> PosteriorDraws:
    """Return the first sample that converges, or else the last that the budget allows."""
    started, rng = time.perf_counter(), np.random.default_rng(options.seed)
    workers = ThreadPoolExecutor(options.core_count)
    try:
        progress.start_stage("compiling")
        posterior = Posterior(hierarchy, likelihood, workers)
        starts = rng.uniform(-2, 2, (options.chains, posterior.design.size))
        tuner = WarmupAdaptation(
            posterior, Chains(starts, posterior.design.block_index, rng, workers), rng
        )
        result = _converge(tuner, partial(_build_draws, hierarchy, posterior), options, progress)
    finally:  # After Ctrl-C, a program that is still compiling is not worth waiting for.
        workers.shutdown(wait=False, cancel_futures=True)
    result.stats.attrs["sampling_time"] = time.perf_counter() - started
    result.stats.attrs["gradient_evaluations"] = posterior.evaluation_count
    return result


def _converge(
    tuner: WarmupAdaptation,
    judge: Callable[[Reparameterization, DrawBatch], PosteriorDraws],
    options: SamplerOptions,
    progress: Progress,
) -> PosteriorDraws:
    is_adaptive = options.draws is None and options.chains > 1
    checkpoints = CHECKPOINTS if is_adaptive else (options.draws or 1000,)
    restarts = RESTARTS if is_adaptive else 0
    share = options.tune / (sum(FIRST_ROUNDS) + sum(FURTHER_ROUNDS)) if options.tune else 1
    accept = options.target_accept or TARGET_ACCEPT

    def refine() -> None:
        progress.start_stage("warming up further", options.chains * sum(FURTHER_ROUNDS) * share)
        tuner.refine(accept, share, progress.advance)

    progress.start_stage("warming up", options.chains * sum(FIRST_ROUNDS) * share)
    is_nearly_normal = tuner.start(accept, share, progress.advance)
    if share >= 1:
        progress.start_stage("looking for other modes")
        is_nearly_normal &= not tuner.search(accept, is_nearly_normal)
    if not is_nearly_normal or options.tune:
        refine()
    else:
        tuner.is_brisk = options.target_accept is None
    kept: list[DrawBatch] = []
    fresh_starts = FRESH_STARTS
    while True:
        done, draws = (0, *checkpoints)[len(kept) :][:2]
        progress.start_stage("sampling", options.chains * draws, options.chains * done)
        latest = _draw(tuner, draws - done, restarts > 0, progress)
        kept.append(latest)
        is_in_new_mode = tuner.is_new(np.concatenate(latest.position))
        if restarts and (diverging := latest.stats["diverging"]).any():
            progress.add_note("A transition diverged. Starting again with smaller steps.")
            restarts, kept = restarts - 1, []
            tuner.learn(latest)
            if is_in_new_mode:
                tuner.settle(accept)
            # The first time, it is usually enough to have slowed down whatever was to blame.
            elif latest.stats["moved_all"][diverging].any() and restarts < RESTARTS - 1:
                accept = (1 + accept) / 2
                refine()
            continue
        progress.start_stage("checking")
        result = judge(tuner.reparameterization, DrawBatch.concatenate(kept))
        checks = result.diagnostics
        if checks.has_mixed or draws == checkpoints[-1]:
            if done:
                progress.add_note(f"Went on to {draws} draws a chain, as fewer failed a check.")
            return result
        tuner.review(latest)
        group, own = (each.to_numpy() for each in checks.split_ess_by_level())
        tuner.is_brisk &= bool((group > _BRISK_ENOUGH * options.chains * draws).all())
        if fresh_starts and (group < _APART).any() and tuner.unite(latest):
            progress.add_note("Some chains were in a mode of no weight. Starting again without it.")
            fresh_starts, kept = fresh_starts - 1, []
            refine()
            continue
        # One long stay in a new mode would outweigh far more draws than it takes to start again.
        is_to_blame = checks.is_limited_by_subject_ess
        tuner.jump_more(own, is_to_blame)
        if fresh_starts and (own < _STUCK).any() and (is_in_new_mode or is_to_blame):
            progress.add_note(
                "A subject was slow to change modes. Starting again with better jumps."
            )
            fresh_starts, kept = fresh_starts - 1, []
            tuner.settle(accept)


def _draw(
    tuner: WarmupAdaptation, draws: int, stop_on_divergence: bool, progress: Progress
) -> DrawBatch:
    """Draw in short stretches, so that what happens does not depend on which chain is quickest."""
    stretches = []
    for done in range(0, draws, _STRETCH):
        stretches.append(tuner.run(min(_STRETCH, draws - done), progress.advance))
        if stop_on_divergence and stretches[-1].stats["diverging"].any():
            break
    return DrawBatch.concatenate(stretches)


def _build_draws(
    hierarchy: Hierarchy,
    posterior: Posterior,
    reparameterization: Reparameterization,
    batch: DrawBatch,
) -> PosteriorDraws:
    unconstrained = posterior.compute_unconstrained_draws(reparameterization, batch.position)
    return PosteriorDraws.from_unconstrained(hierarchy, unconstrained, batch.stats)
