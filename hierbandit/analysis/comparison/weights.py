"""Stacking weights and random-effects model selection, from log densities by unit and model."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats

from hierbandit._utils.arrays import FloatArray


class FrequencyPosterior(NamedTuple):
    """The Dirichlet posterior of the models' frequencies in a population.

    Attributes
    ----------
    alpha
        The concentration parameter of each model.
    exceedance
        The probability that each model is the most frequent.
    omnibus_risk
        The probability that all models are equally frequent.
    """

    alpha: FloatArray
    exceedance: FloatArray
    omnibus_risk: float


def compute_stacking_weights(elpd: FloatArray) -> FloatArray:
    """Return the mixture weights with the highest log score (Yao, Vehtari, Simpson & Gelman, 2018).

    `elpd` has the axes unit and model.
    """
    # The weights depend only on differences within a unit, whose raw densities could all underflow.
    density = np.exp(elpd - elpd.max(1, keepdims=True))

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        # With the term weights.sum(), the minimum lies on the simplex, so bounds suffice.
        mixture_density = density @ weights
        loss = weights.sum() - np.log(mixture_density).mean()
        return loss, 1 - (density / mixture_density[:, None]).mean(0)

    model_count = elpd.shape[1]
    result = optimize.minimize(
        compute_loss_and_gradient,
        np.full(model_count, 1 / model_count),
        jac=True,
        bounds=[(1e-12, None)] * model_count,
        options={"ftol": 1e-15, "gtol": 1e-10},
    )
    return np.asarray(result.x / result.x.sum())


def estimate_model_frequencies(log_evidence: FloatArray) -> FrequencyPosterior:
    """Run random-effects Bayesian model selection (Stephan et al., 2009; Rigoux et al., 2014).

    `log_evidence` has the axes subject and model. The posterior is variational.
    """
    log_evidence = log_evidence - log_evidence.max(1, keepdims=True)
    subject_count, model_count = log_evidence.shape
    prior_alpha = np.ones(model_count)

    def compute_log_joint(alpha: FloatArray) -> FloatArray:
        return np.asarray(log_evidence + special.digamma(alpha) - special.digamma(alpha.sum()))

    def update_alpha(alpha: FloatArray) -> FloatArray:
        return np.asarray(prior_alpha + special.softmax(compute_log_joint(alpha), axis=1).sum(0))

    alpha = optimize.fixed_point(
        update_alpha, prior_alpha, xtol=1e-9, maxiter=10**6, method="iteration"
    )
    expected_log_frequency = special.digamma(alpha) - special.digamma(alpha.sum())
    kl_divergence = (
        _compute_log_beta(prior_alpha)
        - _compute_log_beta(alpha)
        + (alpha - prior_alpha) @ expected_log_frequency
    )
    free_energy = special.logsumexp(compute_log_joint(alpha), axis=1).sum() - kl_divergence
    null_log_evidence = special.logsumexp(log_evidence, axis=1).sum()
    null_log_evidence -= subject_count * np.log(model_count)
    omnibus_risk = float(special.expit(null_log_evidence - free_energy))
    return FrequencyPosterior(alpha, _compute_exceedance(alpha), omnibus_risk)


def _compute_exceedance(alpha: FloatArray) -> FloatArray:
    """Return the probability that each component of Dirichlet(`alpha`) is the largest.

    The components are independent Gamma variables divided by their sum, which preserves the order.
    """

    def compute_integrand(value: float, model_index: int) -> float:
        others_cdf = special.gammainc(np.delete(alpha, model_index), value).prod()
        return float(stats.gamma.pdf(value, alpha[model_index]) * others_cdf)

    lower, upper = stats.gamma.interval(1 - 1e-10, alpha)
    return np.array(
        [
            integrate.quad(compute_integrand, lower[index], upper[index], args=(index,))[0]
            for index in range(len(alpha))
        ]
    )


def _compute_log_beta(alpha: FloatArray) -> float:
    """Return the log of the multivariate Beta function."""
    return float(special.gammaln(alpha).sum() - special.gammaln(alpha.sum()))
