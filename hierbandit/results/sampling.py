"""Sample a model's posterior and wrap it in a `Fit`. Fits and refits both come through here."""

from hierbandit._utils.arrays import BoolArray
from hierbandit._utils.progress import Progress
from hierbandit.data import Trials
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.mcmc.controller import sample_posterior
from hierbandit.mcmc.numerical_failure import diagnose_numerical_failure
from hierbandit.results.fit import Fit
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.model_specification import ModelSpecification
from hierbandit.specification.probes import get_settings


def sample_fit(
    model: ModelSpecification,
    hierarchy: Hierarchy,
    trials: Trials,
    options: SamplerOptions,
    progress: Progress,
    scored_rows: BoolArray | None = None,
) -> Fit:
    """Sample the posterior given the choices in `scored_rows`; by default, all of `trials`.

    The agent still learns from the other rows, as the subject did.
    """
    scored_trials = trials if scored_rows is None else trials.restrict_scoring(scored_rows)
    likelihood = Likelihood.from_trials(model.agent, scored_trials, hierarchy.game_cell)
    agent = likelihood.agent
    with diagnose_numerical_failure(agent, scored_trials, get_settings(hierarchy)):
        draws = sample_posterior(hierarchy, likelihood, options, progress)
    description = model.describe_hierarchy(agent, hierarchy)
    return Fit(trials, model, agent, hierarchy, description, tuple(progress.notes), options, draws)
