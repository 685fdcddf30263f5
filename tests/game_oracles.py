"""Reference implementations of rules for one whole game, from their published equations.

Each ``run_`` function takes a game's rows and yields the choice probabilities before each row. Arms
are numbered from 0. A row's ``choice`` is None if the trial was missed, and its ``reward`` is None
if no outcome was shown.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def compute_log_likelihood(run_rule, table, arm_count, *arguments):
    """Return the log probability of each row's choice under `run_rule`; NaN where not scored."""
    log_likelihood = pd.Series(np.nan, table.index)
    for _, game in table.groupby(["subject", "game"]):
        frame = game.assign(label=game.index).set_index("trial")
        frame = frame.reindex(range(frame.index.min(), frame.index.max() + 1)).astype(object)
        frame = frame.where(frame.notna(), None)
        frame.loc[frame["choice"].isna(), "reward"] = None
        rows = list(frame.itertuples())
        for row, probabilities in zip(rows, run_rule(rows, arm_count, *arguments), strict=True):
            if row.choice is not None and not row.forced:
                log_likelihood[row.label] = np.log(probabilities[row.choice])
    return log_likelihood.to_numpy()


def run_per_arm_oracle(rows, arm_count, learner_class, policy, values):
    """Run a learner class and a policy function of the module `oracles`."""
    arms = [learner_class(**values) for _ in range(arm_count)]
    for trial_index, row in enumerate(rows):
        yield np.exp(policy(arms, trials_left=len(rows) - 1 - trial_index, **values))
        if row.reward is not None:
            arms[row.choice].update(row.reward)
        for arm in arms:
            arm.advance_trial()


def run_delta_rule(rows, arm_count, epsilon, beta):
    values = np.zeros(arm_count)
    for row in rows:
        yield softmax(beta * values)
        if row.reward is not None:
            values[row.choice] += epsilon * (row.reward + row.loss - values[row.choice])


def run_gain_loss_rule(
    rows, arm_count, win_rate, loss_rate, win_sensitivity=1, loss_sensitivity=1, lapse=0, decay=None
):
    win_values, loss_values = np.zeros((2, arm_count))
    for row in rows:
        yield (1 - lapse) * softmax(win_values + loss_values) + lapse / arm_count
        for arm in range(arm_count):
            if arm == row.choice and row.reward is not None:
                win_values[arm] += win_rate * (win_sensitivity * row.reward - win_values[arm])
                loss_values[arm] += loss_rate * (loss_sensitivity * row.loss - loss_values[arm])
            else:
                win_values[arm] *= 1 - (win_rate if decay is None else decay)
                loss_values[arm] *= 1 - (loss_rate if decay is None else decay)


def run_kalman_filter(
    rows,
    arm_count,
    prior_mean,
    prior_sd,
    noise_sd,
    drift_sd=0,
    retention=1,
    resting_mean=0,
    *,
    beta,
    bonus=None,
    certain=None,
):
    means = np.full(arm_count, float(prior_mean))
    variances = np.full(arm_count, float(prior_sd) ** 2)
    for row in rows:
        if certain is not None:
            means[certain] = prior_mean
            variances[certain] = 0
        if bonus is None:
            yield softmax(beta * means)
        else:  # Gershman's two-arm hybrid model, with a logit link in place of his probit.
            random_exploration = beta * (means[0] - means[1]) / variances.sum() ** 0.5
            directed_exploration = bonus * (variances[0] ** 0.5 - variances[1] ** 0.5)
            first_probability = expit(random_exploration + directed_exploration)
            yield first_probability, 1 - first_probability
        if row.reward is not None:
            gain = variances[row.choice] / (variances[row.choice] + noise_sd**2)
            means[row.choice] += gain * (row.reward + getattr(row, "loss", 0) - means[row.choice])
            variances[row.choice] *= 1 - gain
        means = retention * means + (1 - retention) * resting_mean
        variances = retention**2 * variances + drift_sd**2


def run_dual_rate_rule(rows, arm_count, positive_rate, negative_rate, beta):
    values = np.zeros(arm_count)
    for row in rows:
        yield softmax(beta * values)
        if row.reward is not None:
            outcome = 1 if row.reward > 0 else -1
            rate = positive_rate if outcome > 0 else negative_rate
            values[row.choice] += rate * (outcome - values[row.choice])


def run_ewa_rule(rows, arm_count, phi, rho, beta):
    """Experience-weighted attraction."""
    values, experience = np.zeros((2, arm_count))
    for row in rows:
        yield softmax(beta * values)
        if row.reward is not None:
            arm = row.choice
            outcome = 1 if row.reward > 0 else -1
            new_experience = rho * experience[arm] + 1
            values[arm] = (phi * experience[arm] * values[arm] + outcome) / new_experience
            experience[arm] = new_experience


def run_fictitious_rule(rows, arm_count, positive_rate, negative_rate, beta, indecision_point=0):
    values = np.zeros(2)
    for row in rows:
        first_probability = expit(beta * (values[0] - values[1] - indecision_point))
        yield first_probability, 1 - first_probability
        if row.reward is not None:
            chosen, unchosen = row.choice, 1 - row.choice
            outcome = 1 if row.reward > 0 else -1
            rate = positive_rate if outcome - values[chosen] >= 0 else negative_rate
            values[chosen] += rate * (outcome - values[chosen])
            values[unchosen] += rate * (-outcome - values[unchosen])


def run_forgetting_rule(
    rows,
    arm_count,
    prior_mean,
    positive_rate,
    negative_rate,
    decay,
    exponent,
    perseveration,
    side_bias,
    lapse,
):
    """Rates by the error's sign, decay to `prior_mean`, and a power softmax with three options."""
    values = np.full(arm_count, prior_mean)
    arms = np.arange(arm_count)
    previous_choice = None
    for row in rows:
        bias = perseveration * (arms == previous_choice) + side_bias * (arms == 0)
        weights = values**exponent * np.exp(bias)
        yield (1 - lapse) * weights / weights.sum() + lapse / arm_count
        if row.choice is not None:
            previous_choice = row.choice
        for arm in arms:
            if arm == row.choice and row.reward is not None:
                rate = positive_rate if row.reward >= values[arm] else negative_rate
                values[arm] += rate * (row.reward - values[arm])
            else:
                values[arm] += decay * (prior_mean - values[arm])


def run_sensitivity_rule(rows, arm_count, epsilon, reward_sensitivity, punishment_sensitivity):
    values = np.zeros(arm_count)
    for row in rows:
        yield softmax(values)
        if row.reward is not None:
            utility = reward_sensitivity if row.reward > 0 else -punishment_sensitivity
            values[row.choice] += epsilon * (utility - values[row.choice])


def run_fbm_with_bonus(rows, arm_count, prior_mean, prior_weight, exponent, bonus):
    alpha = np.full(arm_count, prior_mean * prior_weight)
    beta = np.full(arm_count, (1 - prior_mean) * prior_weight)
    for row in rows:
        mean = alpha / (alpha + beta)
        sd = np.sqrt(mean * (1 - mean) / (alpha + beta + 1))
        yield softmax(exponent * np.log(mean) + bonus * sd)
        if row.reward is not None:
            alpha[row.choice] += row.reward
            beta[row.choice] += 1 - row.reward
