"""The methods paragraph of a report, generated from the fit or comparison."""

from collections.abc import Iterator

from hierbandit.agents.agent import Agent
from hierbandit.agents.learners import WinLoss
from hierbandit.agents.registry import get_methods_phrases
from hierbandit.agents.rules import Rule
from hierbandit.analysis.comparison.ranking import Comparison
from hierbandit.reporting.design import describe_data, describe_design_inputs
from hierbandit.reporting.phrases import format_count, join_with_and
from hierbandit.results.fit import Fit
from hierbandit.specification.description import iterate_term_priors
from hierbandit.specification.formulas import Formula
from hierbandit.specification.hierarchy import Hierarchy

_CRITERION_PHRASES = {
    "loo": "Pareto-smoothed leave-one-out cross-validation (Vehtari, Gelman & Gabry, 2017)",
    "waic": "WAIC (Vehtari, Gelman & Gabry, 2017)",
    "kfold": "k-fold cross-validation (Vehtari, Gelman & Gabry, 2017)",
}
_REFERENCES = (
    "Abril-Pla et al. (2023). PyMC: a modern, and comprehensive probabilistic programming "
    "framework in Python. PeerJ Computer Science 9.",
    "Hoffman & Gelman (2014). The No-U-Turn sampler. Journal of Machine Learning Research 15.",
    "Vehtari, Gelman, Simpson, Carpenter & Bürkner (2021). Rank-normalization, folding, and "
    "localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16.",
)
_LOO_REFERENCE = (
    "Vehtari, Gelman & Gabry (2017). Practical Bayesian model evaluation using leave-one-out "
    "cross-validation and WAIC. Statistics and Computing 27."
)


def format_fit_methods(fit: Fit) -> str:
    """Return the methods paragraph of `fit`, followed by its references."""
    sentences = [
        *describe_data(fit.trials),
        *_describe_model(fit),
        _describe_software(fit),
        *_describe_sampling(fit),
    ]
    return "\n\n".join([" ".join(sentences), _format_references([fit])])


def format_comparison_methods(comparison: Comparison) -> str:
    """Return a paragraph on `comparison`, one for each model, and their references."""
    fits = list(comparison.fits.values())
    trials = fits[0].trials
    unit = comparison["unit"].iloc[0]
    sentences = [
        *describe_data(trials),
        *dict.fromkeys(map(_describe_software, fits)),
        f"We compared {len(fits)} models by {_CRITERION_PHRASES[comparison.criterion]}, leaving "
        f"out {unit}s, which estimates how well each predicts {comparison['predicts'].iloc[0]}.",
    ]
    if len(trials.subjects) > 1:
        sentences.append("Standard errors treat subjects as the independent observations.")
    if "repaired" in comparison and (reestimated_count := comparison["repaired"].sum()):
        sentences.append(
            f"Over all models, {reestimated_count:,} influential terms were recomputed by "
            "integrating out the subject's parameters, or by refitting."
        )
    sentences += describe_unreliable_terms(comparison)
    model_paragraphs = [
        " ".join([f"{name}:", *_describe_model(fit), *_describe_sampling(fit)])
        for name, fit in comparison.fits.items()
    ]
    references = _format_references(fits, _LOO_REFERENCE)
    return "\n\n".join([" ".join(sentences), *model_paragraphs, references])


def describe_unreliable_terms(comparison: Comparison) -> list[str]:
    """Return a sentence for each model with pointwise elpd terms flagged as unreliable."""
    unit = comparison["unit"].iloc[0]
    return [
        f"For {name}, the terms of {count:,} {unit}s remain unreliable."
        for name, count in comparison["unreliable"].items()
        if count
    ]


def _describe_model(fit: Fit) -> Iterator[str]:
    hierarchy = fit.hierarchy
    yield _describe_rules(fit.agent)
    yield from describe_design_inputs(fit.agent, fit.trials)
    if encoding := str(fit.agent.encoding):
        yield f"{encoding.capitalize()}."
    yield "Beliefs started afresh in each game, and the likelihood was that of the choices alone."
    if hierarchy.fixed:
        fixed_values = (f"{name} at {value:.12g}" for name, value in hierarchy.fixed.items())
        yield f"We fixed {join_with_and(fixed_values)}."
    for name in hierarchy.predictors:
        yield from _describe_predictor(hierarchy, name)
    correlations = hierarchy.correlations
    if correlations.pairs:
        blocks = "; ".join(
            join_with_and(correlations.labels[index] for index in sorted(block))
            for block in correlations.blocks
        )
        prior = f"LKJ({correlations.eta:g})"
        yield f"Subjects' normal deviations were correlated, by {prior}, for {blocks}."
    elif hierarchy.pooled_random_effects:
        yield "Subjects' deviations were normal and independent."


def _describe_predictor(hierarchy: Hierarchy, name: str) -> Iterator[str]:
    """Yield the formula and priors of the parameter `name`, and its terms without random slopes."""
    predictor = hierarchy.predictors[name]
    priors = "; ".join(f"{term} ~ {prior}" for term, prior in iterate_term_priors(predictor))
    pooling = f"followed {predictor.formula}" if predictor.is_pooled else "was not pooled"
    scale = "natural" if predictor.parameter.link == "identity" else predictor.parameter.link
    yield f"On the {scale} scale, {name} {pooling}, with the priors {priors}."
    if not predictor.is_pooled:
        return
    missing_slopes = dict.fromkeys(
        ":".join(predictor.find_missing_random_slope(Formula.parse(term).columns, hierarchy.cells))
        for term in predictor.formula.common_terms
    )
    if terms := join_with_and(term for term in missing_slopes if term):
        yield f"For {name}, this assumes one effect of {terms} for everybody."


def _describe_rules(agent: Agent) -> str:
    if isinstance(agent.learner, WinLoss):
        learner = f"{_describe_rule(agent.learner.learner)}, from wins and from losses apart"
    else:
        learner = _describe_rule(agent.learner)
    return f"Agents learned by {learner}. They chose by {_describe_rule(agent.policy)}."


def _describe_rule(rule: Rule) -> str:
    phrase, option_phrases = get_methods_phrases(rule)
    return f"{phrase}, with {join_with_and(option_phrases)}" if option_phrases else phrase


def _describe_software(fit: Fit) -> str:
    versions = fit.package_versions
    return (
        f"We sampled with hierbandit {versions['hierbandit']}, which alternates the No-U-Turn "
        f"sampler (Hoffman & Gelman, 2014) of PyMC {versions['pymc']} (Abril-Pla et al., 2023) "
        f"with exact Metropolis updates, and computes likelihoods in JAX {versions['jax']}. "
        f"Convergence was checked with ArviZ {versions['arviz']} (Vehtari et al., 2021)."
    )


def _describe_sampling(fit: Fit) -> Iterator[str]:
    sizes = fit.population_draws.sizes
    diagnostics = fit.diagnostics
    chains = format_count(sizes["chain"], "chain")
    yield f"After warm-up we kept {chains} of {sizes['draw']:,} draws (seed {fit.options.seed})."
    if fit.converged:
        statistics = str(diagnostics).removeprefix("Converged: ")
        yield f"All {len(diagnostics.table):,} group and subject quantities converged: {statistics}"
    else:
        yield f"THE FIT DID NOT CONVERGE. {' '.join(diagnostics.problems)}"
    yield "Intervals are equal-tailed."


def _format_references(fits: list[Fit], *extra_references: str) -> str:
    """Return the sorted references of the methods, and of the models and data of `fits`."""
    references = {*_REFERENCES, *extra_references}
    for fit in fits:
        citations = (fit.model.arguments["citation"], fit.trials.citation)
        references.update(citation for citation in citations if citation)
    return "\n".join(["References", *sorted(references)])
