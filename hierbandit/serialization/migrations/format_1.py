"""Read fit format 1, which holds the sampler's coordinates in place of the model's variables.

Those coordinates are the ones of `transform_forward`. If the sampler's change, that function,
`ConditionalNormal` and `HierarchyDesign` move here.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.compilation import compile_once
from hierbandit.agents.agent import Agent
from hierbandit.agents.rules import Rule
from hierbandit.data import Trials
from hierbandit.data.codes import CHANNELS
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.mcmc.reparameterization.conditional_normal import Quadratic
from hierbandit.mcmc.reparameterization.design import Effects, HierarchyDesign
from hierbandit.mcmc.reparameterization.links import Links
from hierbandit.mcmc.reparameterization.transform import Reparameterization, transform_forward
from hierbandit.results.fit import Fit
from hierbandit.serialization.fit_format import FileContent, decode_draws
from hierbandit.serialization.likelihood_check import LikelihoodCheck
from hierbandit.serialization.migrations.format_1_hierarchy import restore_legacy_hierarchy
from hierbandit.serialization.migrations.format_1_tables import read_table
from hierbandit.serialization.model_file import decode_model
from hierbandit.serialization.trials_file import assemble_trials
from hierbandit.specification.hierarchy import Hierarchy


def migrate_fit(content: FileContent, rules: Sequence[Rule]) -> tuple[Fit, LikelihoodCheck | None]:
    """Return the stored fit, and any log-likelihood values with which to verify `rules`."""
    record = json.loads(content.get_array("record").tobytes())
    trials, description = _read_trials(content, record["trials"]), str(content.attributes["model"])
    model, hierarchy, migration_notes = restore_legacy_hierarchy(
        decode_model(record["model"], rules), trials, description, content.groups["posterior"]
    )
    agent = model.agent.bind_to_trials(trials)
    coordinates = Reparameterization(
        Quadratic(content.get_array("slope"), content.get_array("curvature")),
        content.get_array("chord"),
        content.get_array("spreads"),
    )
    unconstrained = _convert_positions(hierarchy, agent, coordinates, content.get_array("position"))
    draws = decode_draws(content, record, hierarchy, unconstrained)
    # Under the same coordinates, LOO by subject has the Monte Carlo error that it had before.
    draws = draws._replace(importance_coordinates=coordinates)
    notes, options = (*record["notes"], *migration_notes), SamplerOptions(**record["options"])
    fit = Fit(trials, model, agent, hierarchy, description, notes, options, draws)
    return fit, content.arviz_check


def _read_trials(content: FileContent, record: Mapping[str, Any]) -> Trials:
    tables = {
        name: read_table(content.get_array(name).tobytes())
        for name in ("frame", "games", "codes", "index", "seen")
    }
    outcomes = tables.pop("seen")
    outcomes.columns = ["row", "arm", *CHANNELS][: outcomes.shape[1]]
    tables["outcomes"] = outcomes.astype({"row": np.int64, "arm": np.int64})
    arms = tuple(record["arms"])
    if len(set(map(type, arms))) > 1:  # The Arrow file has such choices as text.
        labels = pd.Series([*arms, np.nan], dtype=object)
        tables["frame"]["choice"] = labels.take(tables["codes"]["arm"].to_numpy()).array
    level_count = tables["index"].shape[1]
    attributes = {
        "arms": arms,
        "files": tuple(record["files"]),
        "dropped": record["dropped"],
        "excluded": [(row["subject"], row["reason"], row["trials"]) for row in record["excluded"]],
        "citation": record["citation"],
        "verbatim_columns": (),
        "index_names": [None] * level_count,
        "is_multi_index": level_count > 1,
    }
    return assemble_trials(tables, attributes)


def _convert_positions(
    hierarchy: Hierarchy, agent: Agent, coordinates: Reparameterization, positions: FloatArray
) -> dict[str, FloatArray]:
    """Return the model's unconstrained variables at `positions`, by chain and draw."""
    design, ridge = HierarchyDesign.from_hierarchy(hierarchy), Links(hierarchy, agent).ridge

    def compute_effects(coordinates: Reparameterization, flat_positions: Array) -> Effects:
        effects: Effects = jax.lax.map(
            lambda position: transform_forward(design, ridge, coordinates, position)[0],
            flat_positions,
        )
        return effects

    arguments = coordinates, np.concatenate(positions)
    effects = jax.device_get(compile_once(compute_effects, *arguments)(*arguments))
    return {
        name: values.reshape(*positions.shape[:2], *values.shape[1:])
        for name, values in design.to_unconstrained(effects, np).items()
    }
