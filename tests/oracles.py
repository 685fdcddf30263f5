"""Reference implementations of rules in plain NumPy, independent of hierbandit.

A learner instance models one arm. Its parameters may be arrays, to evaluate many agents at once.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special


class DBM:
    """The exact posterior: a mixture with one Beta for each possible last change point."""

    def __init__(self, prior_mean, prior_weight, gamma, **_):
        mean, weight, self.gamma = np.broadcast_arrays(prior_mean, prior_weight, gamma)
        self.prior = np.array([mean * weight, (1 - mean) * weight])[:, None]
        self.alpha, self.beta = self.prior
        self.mixture_weights = np.ones_like(self.alpha)

    def get_value(self):
        return (self.mixture_weights * self.alpha / (self.alpha + self.beta)).sum(0)

    def get_log_value(self):
        return np.log(self.get_value())

    def get_variance(self):
        total = self.alpha + self.beta
        second_moment = self.alpha * (self.alpha + 1) / (total * (total + 1))
        return (self.mixture_weights * second_moment).sum(0) - self.get_value() ** 2

    def update(self, reward):
        likelihood = np.where(reward == 1, self.alpha, self.beta) / (self.alpha + self.beta)
        self.mixture_weights = self.mixture_weights * likelihood
        self.mixture_weights /= self.mixture_weights.sum(0)
        self.alpha, self.beta = self.alpha + reward, self.beta + (1 - reward)

    def advance_trial(self):
        self.mixture_weights = np.concatenate([self.gamma * self.mixture_weights, [1 - self.gamma]])
        self.alpha = np.concatenate([self.alpha, self.prior[0]])
        self.beta = np.concatenate([self.beta, self.prior[1]])


class FBM:
    def __init__(self, prior_mean, prior_weight, **_):
        self.alpha, self.beta = prior_mean * prior_weight, (1 - prior_mean) * prior_weight

    def get_value(self):
        return self.alpha / (self.alpha + self.beta)

    def get_log_value(self):
        return np.log(self.get_value())

    def get_variance(self):
        total = self.alpha + self.beta
        return self.alpha * self.beta / (total**2 * (total + 1))

    def update(self, reward):
        self.alpha, self.beta = self.alpha + reward, self.beta + (1 - reward)

    def advance_trial(self):
        pass


class RL:
    """The delta rule, also tracked in log space for values below the smallest float."""

    def __init__(self, prior_mean, epsilon, **_):
        self.value = prior_mean
        self.log_value = np.log(prior_mean)
        self.epsilon = epsilon

    def get_value(self):
        return self.value

    def get_log_value(self):
        return self.log_value

    def update(self, reward):
        self.value = self.value + self.epsilon * (reward - self.value)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_retained = np.log1p(-self.epsilon) + self.log_value
            self.log_value = np.logaddexp(log_retained, np.log(self.epsilon * reward))

    def advance_trial(self):
        pass


class HGF:
    """The two-level binary HGF, storing the posterior precision of the previous trial."""

    def __init__(self, tonic_volatility, **_):
        self.step_variance = np.exp(tonic_volatility)
        self.mean = 0 * self.step_variance
        self.precision = 1 + 0 * self.step_variance
        self.is_updated = False

    def get_value(self):
        return special.expit(self.mean)

    def get_log_value(self):
        return special.log_expit(self.mean)

    def update(self, reward):
        rate = self.get_value()
        self.precision = 1 / (1 / self.precision + self.step_variance) + rate * (1 - rate)
        self.mean = self.mean + (reward - rate) / self.precision
        self.is_updated = True

    def advance_trial(self):
        if not self.is_updated:
            self.precision = 1 / (1 / self.precision + self.step_variance)
        self.is_updated = False


class WinLoss:
    def __init__(self, learner, **values):
        self.win, self.loss = (
            learner(**{name.removesuffix(suffix): value for name, value in values.items()})
            for suffix in ("_win", "_loss")
        )

    def get_value(self):
        return self.win.get_value() - self.loss.get_value()

    def update(self, reward, loss):
        self.win.update(reward)
        self.loss.update(abs(loss))

    def advance_trial(self):
        self.win.advance_trial()
        self.loss.advance_trial()


def compute_knowledge_gradients(arms):
    """Return the arms' values, and E[largest value after one more outcome] - largest value."""
    values = np.array([arm.get_value() for arm in arms])
    gradients = []
    for arm_index, arm in enumerate(arms):
        value = values[arm_index]
        best_other = np.delete(values, arm_index, axis=0).max(0)
        best_after_win = np.maximum(value + arm.get_variance() / value, best_other)
        best_after_loss = np.maximum(value - arm.get_variance() / (1 - value), best_other)
        gradients.append(value * best_after_win + (1 - value) * best_after_loss - values.max(0))
    return values, np.array(gradients)


# Each policy returns the log probability of every arm.


def apply_soft_kg(arms, b, weight, trials_left, **_):
    values, gradients = compute_knowledge_gradients(arms)
    return _normalize_scores(b * np.log(values + weight * trials_left * gradients))


def apply_kg(arms, trials_left, **_):
    values, gradients = compute_knowledge_gradients(arms)
    kg_index = values + trials_left * gradients
    is_best = kg_index > kg_index.max(0) - 1e-11
    with np.errstate(divide="ignore"):
        return np.log(is_best / is_best.sum(0))


def apply_power_softmax(arms, b, **_):
    """The result is NaN or infinite where a value is exactly 0."""
    with np.errstate(invalid="ignore"):
        scores = [np.where(b == 0, 0, b * arm.get_log_value()) for arm in arms]
        return _normalize_scores(np.array(scores))


def apply_softmax(arms, beta, **_):
    return _normalize_scores(np.array([beta * arm.get_value() for arm in arms]))


def _normalize_scores(scores):
    scores = scores - scores.max(0)
    return scores - np.log(np.exp(scores).sum(0))


LEARNERS = {"DBM": DBM, "FBM": FBM, "RL": RL, "HGF": HGF}
POLICIES = {
    "PowerSoftmax": apply_power_softmax,
    "Softmax": apply_softmax,
    "KG": apply_kg,
    "SoftKG": apply_soft_kg,
}


def compute_log_likelihood(agent, table, arms, values):
    """Return the log probability of each row's choice; NaN where it is not scored.

    Only the class names of the rules of `agent` are read. `table` has the columns subject, game,
    trial, choice and reward, and optionally condition, forced, loss, seen_reward_<arm> and
    seen_loss_<arm>. Each of `values` is a scalar or has a first axis over the rows; any further
    axis, over agents, is kept in the result.
    """
    unwrapped_learner = getattr(agent.learner, "learner", agent.learner)
    create_arm = LEARNERS[type(unwrapped_learner).__name__]
    apply_policy = POLICIES[type(agent.policy).__name__]
    channels = ["reward"]
    if "loss" in table:
        channels.append("loss")
        create_arm = partial(WinLoss, create_arm)
    values = {name: np.asarray(value, dtype=float) for name, value in values.items()}
    batch_shape = np.broadcast_shapes(*(value.shape[1:] for value in values.values()))
    log_likelihood = np.full((len(table), *batch_shape), np.nan)
    for game in _group_rows_by_game(table):
        first_row_index = game[min(game)]["row_index"]
        game_values = {
            name: value[first_row_index] if value.ndim else np.full(batch_shape, value)
            for name, value in values.items()
        }
        arm_states = {label: create_arm(**game_values) for label in arms}
        for trial in range(min(game), max(game) + 1):
            row = game.get(trial)
            if row is not None and not pd.isna(row["choice"]):
                if not row.get("forced", False):
                    log_probabilities = apply_policy(
                        arm_states.values(), trials_left=max(game) - trial, **game_values
                    )
                    chosen_index = list(arm_states).index(row["choice"])
                    log_likelihood[row["row_index"]] = log_probabilities[chosen_index]
                _update_observed_arms(arm_states, row, channels)
            for arm in arm_states.values():
                arm.advance_trial()
    return log_likelihood


def _group_rows_by_game(table):
    """Return, for each game, a dict from trial number to row."""
    games = {}
    for row_index, row in enumerate(table.to_dict("records")):
        game = games.setdefault((row["subject"], row.get("condition"), row["game"]), {})
        game[row["trial"]] = row | {"row_index": row_index}
    return games.values()


def _update_observed_arms(arm_states, row, channels):
    for label, arm in arm_states.items():
        is_chosen = label == row["choice"]
        columns = [channel if is_chosen else f"seen_{channel}_{label}" for channel in channels]
        outcome = [row.get(column) for column in columns]
        if not pd.isna(outcome[0]):
            arm.update(*outcome)


def compute_central_differences(function, point, step=1e-6):
    """Return the derivative of `function` with respect to each entry (or row) of `point`."""
    shifts = step * np.eye(len(point)).reshape(len(point), -1, *[1] * (point.ndim - 1))
    return np.array(
        [(function(point + shift) - function(point - shift)) / (2 * step) for shift in shifts]
    )


def generate_trial_table(seed, subject_count, game_lengths, n_arms=3, *, irregular=False):
    """Return games of `game_lengths` for each subject. Subjects, games and arms start at 0.

    If `irregular`, there are missed and forced trials, withheld outcomes and skipped trial numbers.
    """
    rng = np.random.default_rng(seed)
    games = []
    for subject in range(subject_count):
        for game, length in enumerate(game_lengths):
            # Uneven choice probabilities make some arms' histories long, and leave others empty.
            choice = rng.choice(n_arms, length, p=rng.dirichlet(np.full(n_arms, 0.7)))
            reward = rng.random(length) < rng.random(n_arms)[choice]
            keys = np.full(length, subject), np.full(length, game), np.arange(length) + 1
            games.append(np.column_stack([*keys, choice, reward]))
    table = pd.DataFrame(np.vstack(games), columns=["subject", "game", "trial", "choice", "reward"])
    if not irregular:
        return table
    row_types = ["regular", "missed", "withheld", "forced", "dropped"]
    row_type = rng.choice(row_types, len(table), p=[0.7, 0.08, 0.08, 0.08, 0.06])
    table["choice"] = table["choice"].astype("Int64").mask(row_type == "missed")
    table["reward"] = table["reward"].mask(row_type == "withheld")
    table["forced"] = row_type == "forced"
    return table[(row_type != "dropped") | (table["trial"] == 1)].reset_index(drop=True)
