"""Tune the chains, from what all of them have seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit.mcmc.adaptation.mode_search import SMALL_SEARCH, ModeSearch
from hierbandit.mcmc.adaptation.mode_weights import find_chains_in_negligible_modes
from hierbandit.mcmc.adaptation.tempered_smc import Particles
from hierbandit.mcmc.chains import Chains, DrawBatch, FocusedSweeps, KernelParameters
from hierbandit.mcmc.kernels.independence_metropolis import MixtureProposal
from hierbandit.mcmc.posterior import Posterior
from hierbandit.mcmc.reparameterization.estimation import (
    clip_gradients,
    estimate_by_regression,
    estimate_by_variational_inference,
)

# The draws of a chain in each round. A posterior that is nearly normal needs only the first rounds.
FIRST_ROUNDS = (8, 15, 27)
FURTHER_ROUNDS = (25, 50, 25, 25)
_REFITTED_BEFORE = (0, 2)

_NEARLY_NORMAL = 0.75
_STUMBLE, _SLOWING, _OFTEN = 60, 0.7, 0.03
_STRONG_COUPLING, _LONGEST_PERIOD = 2.5, 5
_FEWEST_SWEEPS, _MOST_SWEEPS, _SWEEPS_A_STEP = 3, 48, 0.6
# Where jumps move the subjects, NUTS need not: the stiffest may lag, and trajectories stay short.
_STIFFEST, _DEPTH_WITH_JUMPS = 2, 5
# On a normal posterior, three steps of this size or more reach a nearly independent draw; NUTS
# would take seven. The group, which has no jumps, takes longer ones: by this factor, to this size.
_BRISK, _BRISK_DEPTH, _GROUP_LEAD, _LONGEST_GROUP_STEP = 0.45, 2, 1.4, 0.85
# Steps this small mark a jagged likelihood, on which NUTS gets nowhere: its time goes to jumps.
_JAGGED, _JAGGED_DEPTH, _JAGGED_SWEEPS = 0.015, 2, 12
# Steps this small mark thin, distant modes. They get fine mixtures, and NUTS is left little to do
# but move the group, whose trajectories must be long enough to turn.
_RUGGED, _RUGGED_DEPTH, _RUGGED_SWEEPS, _RUGGED_PERIOD, _RESETTLING = 0.15, 2, 10, 4, 12
_RUGGED_GROUP_DEPTH = 3
# With more coordinates a subject than these, hardly any jump or particle would be accepted.
_LARGEST_JUMP, _LARGEST_SEARCH = 40, 20
# The draws in which the spreads come down again, after a search with wider ones.
_SHRINKING = 20
# A mode is new if this share of some positions lies so many standard deviations from the draws.
_FEW, _FAR = 0.03, 7
# A subject with less than this share of the usual ESS gets many more jumps: a twelfth at most.
_SLOW, _FOCUSED_SWEEPS, _FOCUSED_SHARE, _FEWEST_FOCUSED = 0.35, 255, 12, 3


class WarmupAdaptation:
    """Holds the coordinates and the settings under which the chains run, and improves them."""

    def __init__(self, posterior: Posterior, chains: Chains, rng: np.random.Generator) -> None:
        self._posterior, self._chains, self._rng = posterior, chains, rng
        self.reparameterization = estimate_by_variational_inference(
            posterior.design, posterior.ridge, posterior.sample_gradients, rng
        )
        self._target, size = posterior.build_target(self.reparameterization), posterior.design.size
        self._group = slice(posterior.design.population_size)
        self._step_size, self._steps, self._sweeps = 0.25, 1.0, _FEWEST_SWEEPS
        self._largest_step = 1.0
        self.is_brisk = False
        """Whether trajectories may be cut short, as suits a nearly normal posterior."""
        # Jumps come first of all, since they bring a subject down from a wall that NUTS cannot.
        self._mixtures: MixtureProposal | None = None
        self._focus: FocusedSweeps | None = None
        self._history = rng.standard_normal((len(chains.positions), 50, size))
        self._particles, self._is_rugged = Particles(*np.zeros((2, 0, size))), False
        self._has_searched = self._is_search_due = False
        self._fit_jumps()
        self._history = self._history[:, :0]
        # The spread of each coordinate and of its gradient, and how far stumbles have slowed it.
        self._spread, self._steepness, self._care, self._group_care = np.ones((4, size))

    def run(self, draws: int, report: Callable[[int], None]) -> DrawBatch:
        """Draw under the present settings."""
        return self._chains.run(self._target, self._tuning, draws, report)

    def start(self, target_accept: float, share: float, report: Callable[[int], None]) -> bool:
        """Run that share of the first rounds; tell whether the posterior is nearly normal."""
        for number, draws in enumerate(FIRST_ROUNDS):
            stretch = self._round(draws * share, target_accept, report)
            self._measure(stretch.start_position, stretch.start_gradient)
            if number:
                self.learn(stretch)
        # Under a standard normal, each gradient is minus its coordinate.
        x, gradient = (
            each - each.mean((0, 1)) for each in (stretch.start_position, stretch.start_gradient)
        )
        agreement = -(x * gradient).mean((0, 1)) / (self._spread * self._steepness)
        worst = min(agreement[self._group].min(initial=1), agreement.min() + 0.25)
        return bool(worst > _NEARLY_NORMAL and not _stumbles(stretch).any())

    def search(self, target_accept: float, is_nearly_normal: bool) -> bool:
        """Look for each subject's other modes, and tell whether the chains had missed any."""
        if not 0 < self._posterior.design.subject_index.shape[1] <= _LARGEST_SEARCH:
            return False
        search = self._search
        if is_nearly_normal and not self.is_new(
            search.search_from_population(SMALL_SEARCH).posterior
        ):
            return False
        self._particles, self._is_rugged = (
            search.search_from_population(),
            self._step_size < _RUGGED,
        )
        found, split = self._particles.posterior, search.search_with_wider_sds(self._particles)
        self._has_searched = self._is_search_due = True
        self._fit_jumps()
        was_lost = self.is_new(found) or split is not None
        if was_lost or self._is_rugged:
            # The jumps still know the old modes, and lead back to any that is worth keeping.
            self._chains.positions = starts = self._rng.choice(found, len(self._history))
            if split is not None:
                # Only half go, so that the checks fail until it is settled which mode is right.
                starts[1::2] = self._rng.choice(split, len(starts) // 2)
                self._round(_SHRINKING, target_accept, lambda _: None)
            self._history = self._history[:, :0]
            self.learn(self._round(_RESETTLING, target_accept, lambda _: None))
            self._care[:] = self._group_care[:] = 1
        return was_lost

    def refine(self, target_accept: float, share: float, report: Callable[[int], None]) -> None:
        """Run that share of the further rounds, which also learn the coordinates from draws."""
        for number, draws in enumerate(FURTHER_ROUNDS):
            if number == _REFITTED_BEFORE[-1] and self._is_search_due:
                self._search_again()
            if number in _REFITTED_BEFORE:
                self._refit_rescaling()
            self.learn(self._round(draws * share, target_accept, report))
        # Such posteriors have long tails, from which only a jump returns quickly.
        in_step = round(_SWEEPS_A_STEP * self._steps / self._tuning.full_transition_period**0.5)
        wanted = _JAGGED_SWEEPS if self._step_size < _JAGGED else min(in_step, _MOST_SWEEPS // 2)
        self._sweeps = max(self._sweeps, wanted, _RUGGED_SWEEPS * self._is_rugged)

    def settle(self, target_accept: float) -> None:
        """Fit the coordinates to a mode that a subject has newly found.

        Until then, that subject made the group stumble, which is no reason to keep it slow.
        """
        self._care[self._group], self._group_care[:] = self._care[self._group] ** 0.25, 1
        self._refit_rescaling()
        self.learn(self._round(FURTHER_ROUNDS[-1], target_accept, lambda _: None))

    def unite(self, stretch: DrawBatch) -> bool:
        """Move chains whose group has next to no probability to the others; tell if any moved."""
        if self._mixtures is None or not self._posterior.design.subject_index.size:
            return False
        is_lost = find_chains_in_negligible_modes(
            self._target, self._mixtures, stretch.position, self._rng
        )
        if is_lost.any():
            kept = stretch.position[~is_lost]
            self._history = kept[np.arange(len(is_lost)) % len(kept)]
            self._chains.positions = self._history[:, -1]
            self._care[:] = self._group_care[:] = 1
            self._is_search_due = self._has_searched
            self._particles = Particles(*[np.concatenate(_thin(kept, 40))] * 2)
        return bool(is_lost.any())

    def is_new(self, positions: FloatArray) -> bool:
        """Tell whether these often put some subject far from all that has been learned from."""
        distance = np.abs(positions - self._history.mean((0, 1))) / self._history.std((0, 1))
        return bool((distance[:, self._group.stop :] > _FAR).mean(0).max(initial=0) > _FEW)

    def learn(self, stretch: DrawBatch) -> None:
        """Slow down whatever NUTS stumbled over, and fit the jumps to all draws so far."""
        stats, index = stretch.stats, self._posterior.design.subject_index
        blame, moved_all = _stumbles(stretch) + stats["diverging"].astype(float), stats["moved_all"]
        if self._is_rugged:  # Somebody is always near a wall there, at any step size of the group.
            blame *= moved_all | stats["diverging"]
        on_all, on_group = (
            np.bincount(
                stretch.max_gradient_index[which], blame[which], len(self._care) + 1
            ).astype(float)
            for which in (moved_all, ~moved_all)
        )
        on_all[index] = on_all[index].sum(1, keepdims=True)
        # The group has no jumps to make up for smaller steps, so it is slowed by less.
        on_all[self._group] /= 2
        self._care *= _SLOWING ** np.minimum(on_all[:-1], 3)
        self._group_care *= _SLOWING ** np.minimum(on_group[:-1], 3)
        self._remember(stretch)

    def review(self, stretch: DrawBatch) -> None:
        """Learn from draws that failed a check. Frequent stumbles are the step size's fault."""
        if _stumbles(stretch)[stretch.stats["moved_all"]].mean() < _OFTEN:
            self.learn(stretch)
            return
        self._step_size = self._largest_step = _SLOWING * self._step_size
        self._remember(stretch)

    def jump_more(self, cell_ess: FloatArray, is_held_back: bool) -> None:
        """Give slow subjects more jumps or, if they are many, everybody."""
        design = self._posterior.design
        if self._mixtures is None or not design.subject_index.size:
            return
        subject = np.resize(design.cell_subject, len(cell_ess))
        ess = pd.Series(cell_ess).fillna(0).groupby(subject).min().sort_values()
        slow = ess.index[ess < _SLOW * ess.median()]
        old = self._focus.subjects if self._focus else np.zeros(0, dtype=np.int64)
        room = max(len(ess) // _FOCUSED_SHARE, _FEWEST_FOCUSED)
        subjects = np.sort(pd.unique(np.append(slow, old))[:room])
        if not np.array_equal(subjects, old):
            self._focus = self._posterior.build_focus(
                self.reparameterization, subjects, _FOCUSED_SWEEPS
            )
        doubles = is_held_back and not 0 < len(slow) <= room and 2 * self._sweeps <= _MOST_SWEEPS
        self._sweeps *= 1 + doubles

    @property
    def _tuning(self) -> KernelParameters:
        # nutpie's metric: between the spread of the draws and the inverse of the gradients'.
        scale = self._care * np.sqrt(self._spread / self._steepness)
        # How much wider the group's posterior is than it would be if the subjects stood still.
        coupling = (self._spread * self._steepness)[self._group].max(initial=0)
        has_both = self._mixtures is not None and self._group.stop < len(scale)
        # Transitions on all coordinates take about half the time.
        period = round((self._steps + 1) / 8) if has_both and 0 < coupling < _STRONG_COUPLING else 1
        group_scale = (self._group_care / self._steepness)[self._group]
        period = min(max(period, 1), _LONGEST_PERIOD)
        tuning = KernelParameters(
            self._step_size, scale, self._mixtures, self._sweeps, period, group_scale
        )
        tuning = replace(tuning, focused_sweeps=self._focus)
        if not has_both:
            return tuning
        own = slice(self._group.stop, None)
        scale[own] = np.minimum(scale, self._care * np.sqrt(_STIFFEST) / self._steepness)[own]
        if self._step_size < _JAGGED:
            return replace(
                tuning,
                sqrt_inverse_mass_matrix=scale,
                full_transition_period=1,
                max_tree_depth=_JAGGED_DEPTH,
            )
        if self._is_rugged:
            period = _RUGGED_PERIOD if self._group.stop else 1
            tuning = replace(
                tuning,
                sqrt_inverse_mass_matrix=scale,
                full_transition_period=period,
                max_tree_depth=_RUGGED_DEPTH,
            )
            group_depth = min(
                _RUGGED_GROUP_DEPTH + _halvings(self._group_care), KernelParameters.max_tree_depth
            )
            return replace(tuning, population_max_tree_depth=group_depth)
        if self.is_brisk and self._step_size > _BRISK and (self._care[self._group] == 1).all():
            step = min(_GROUP_LEAD * self._step_size, _LONGEST_GROUP_STEP)
            return replace(
                tuning,
                sqrt_inverse_mass_matrix=scale,
                full_transition_period=1,
                max_tree_depth=_BRISK_DEPTH,
                population_step_size=step,
            )
        slowed = _halvings(self._care[self._group])
        return replace(
            tuning,
            sqrt_inverse_mass_matrix=scale,
            max_tree_depth=min(_DEPTH_WITH_JUMPS + slowed, tuning.max_tree_depth),
        )

    def _remember(self, stretch: DrawBatch) -> None:
        self._history = np.concatenate([self._history, stretch.position], axis=1)
        self._fit_jumps()

    def _round(self, draws: float, accept: float, report: Callable[[int], None]) -> DrawBatch:
        stretch = self._chains.run(self._target, self._tuning, max(round(draws), 3), report, accept)
        moves = np.flatnonzero(stretch.stats["moved_all"][0])
        late = moves[len(moves) // 2 :]
        self._step_size = min(np.median(stretch.stats["step_size"][:, late]), self._largest_step)
        self._steps = stretch.stats["n_steps"][:, late].mean()
        return stretch

    @property
    def _search(self) -> ModeSearch:
        return ModeSearch(
            self._posterior, self.reparameterization, self._chains.positions[0], self._rng
        )

    def _search_again(self) -> None:
        """Renew the particles. A mode may have had no weight under an earlier group."""
        self._particles = first = self._search.search_from_population()
        if self._is_rugged:
            both = np.hstack([first, self._search.search_from_other_subjects(first)])
            self._particles = Particles(*both[:, ::2])
        self._is_search_due = False

    def _measure(self, positions: FloatArray, gradients: FloatArray) -> None:
        self._spread, self._steepness = (x.std((0, 1)) + 1e-3 for x in (positions, gradients))

    def _fit_jumps(self) -> None:
        if (index := self._target.subject_index).shape[1] <= _LARGEST_JUMP:
            # Only a fine mixture has components to spare for the minor modes.
            particles = self._particles if self._is_rugged else [self._particles.posterior]
            seen = np.concatenate([*particles, *self._history])
            self._mixtures = MixtureProposal.fit(index, seen, self._rng, self._is_rugged)

    def _refit_rescaling(self) -> None:
        self.is_brisk = False
        posterior, old = self._posterior, self.reparameterization
        seen = np.concatenate([*_thin(self._history, 75), self._particles.posterior[::4]])
        found = clip_gradients(posterior.sample_gradients(old, seen))
        is_stiff = self._is_rugged and not posterior.design.subject.size
        self.reparameterization = new = estimate_by_regression(
            posterior.ridge, found, "stiff" if is_stiff else "flat"
        )
        self._target = posterior.build_target(new)
        if self._focus is not None:
            self._focus = posterior.build_focus(new, self._focus.subjects, _FOCUSED_SWEEPS)
        self._history = posterior.convert_positions(old, new, _thin(self._history, 300))
        if self._particles.posterior.size:
            self._particles = Particles(
                *posterior.convert_positions(old, new, np.array(self._particles))
            )
        self._chains.positions = posterior.convert_positions(old, new, self._chains.positions)
        some = _thin(self._history, 60)
        self._measure(some, posterior.compute_gradients(new, some))
        self._fit_jumps()


def _halvings(care: FloatArray) -> int:
    """Return the doublings that make up for the steps of the most slowed coordinate."""
    return round(-float(np.log2(care.min(initial=1))))


def _thin(draws: FloatArray, most: int) -> FloatArray:
    return draws[:, :: -(-draws.shape[1] // most)]


def _stumbles(stretch: DrawBatch) -> BoolArray:
    """Tell which transitions met an error in energy large enough to warn of divergences."""
    found: BoolArray = ~(np.abs(stretch.stats["max_energy_error"]) < _STUMBLE)
    return found
