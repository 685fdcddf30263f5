"""The content of a fit file in the current format, which docs/saving.md specifies."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.rules import Rule
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.mcmc.diagnostics import Diagnostics
from hierbandit.mcmc.draws import PosteriorDraws
from hierbandit.model import Model
from hierbandit.results.fit import Fit
from hierbandit.serialization.hierarchy_json import decode_hierarchy, encode_hierarchy
from hierbandit.serialization.json_values import decode_value, encode_value
from hierbandit.serialization.likelihood_check import LikelihoodCheck
from hierbandit.serialization.model_file import decode_model, encode_model
from hierbandit.serialization.trials_file import decode_trials, encode_trials
from hierbandit.specification.hierarchy import Hierarchy

FORMAT_VERSION = 2
PRIVATE_GROUP = "hierbandit"
_TABLE_PREFIX = "trials_"


class FileContent(NamedTuple):
    """A file's attributes and groups, with a few draws in place of the group ``log_likelihood``."""

    attributes: Mapping[Any, Any]
    groups: dict[str, xr.Dataset]
    arviz_check: LikelihoodCheck | None

    def get_array(self, name: str) -> Any:
        """Return the variable `name` of the private group."""
        return self.groups[PRIVATE_GROUP][name].to_numpy()


def encode_fit(fit: Fit, check: LikelihoodCheck) -> xr.Dataset:
    """Return the private group: whatever a fit needs that ArviZ's groups do not hold."""
    draws, model = fit.draws, encode_model(fit.model.arguments)
    table_files, trials = encode_trials(fit.trials)
    record = {
        "model": model,
        # The option `certain` is an arm's label, whose type JSON may not preserve.
        "certain_arm": encode_value(model["learner"].get("certain")),
        "hierarchy": encode_hierarchy(fit.hierarchy),
        "trials": trials,
        "variables": {name: array.shape[2:] for name, array in draws.unconstrained.items()},
        "options": asdict(fit.options),
        "notes": fit.notes,
        "quantities": draws.diagnostics.table.index.tolist(),
        "bfmi": draws.diagnostics.bfmi,
        "check_unit": check.unit,
    }
    files = {_TABLE_PREFIX + name: content for name, content in table_files.items()}
    files["record"] = zlib.compress(json.dumps(record, default=_convert_to_json).encode())
    arrays = {name: np.frombuffer(content, np.uint8) for name, content in files.items()} | {
        "unconstrained": np.dstack(list(draws.unconstrained.values())),
        "diagnostics": draws.diagnostics.table.to_numpy(),
        "check_draws": check.draws,
        "check_values": check.values,
    }
    return xr.Dataset(
        {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
        }
    )


def decode_fit(content: FileContent, rules: Sequence[Rule]) -> tuple[Fit, LikelihoodCheck]:
    """Return the stored fit, and the log-likelihood values with which to verify `rules`."""
    record = json.loads(zlib.decompress(content.get_array("record")))
    table_files = {
        name: content.get_array(_TABLE_PREFIX + name).tobytes()
        for name in record["trials"]["tables"]
    }
    trials = decode_trials(table_files, record["trials"])
    if record["certain_arm"] is not None:
        record["model"]["learner"]["certain"] = decode_value(record["certain_arm"])
    model = Model(**decode_model(record["model"], rules))
    hierarchy = decode_hierarchy(record["hierarchy"])
    unconstrained = _split_variables(content.get_array("unconstrained"), record["variables"])
    fit = Fit(
        trials,
        model,
        model.agent.bind_to_trials(trials),
        hierarchy,
        str(content.attributes["model"]),
        tuple(record["notes"]),
        SamplerOptions(**record["options"]),
        decode_draws(content, record, hierarchy, unconstrained),
    )
    check_arrays = content.get_array("check_draws"), content.get_array("check_values")
    return fit, LikelihoodCheck(record["check_unit"], *check_arrays)


def decode_draws(
    content: FileContent,
    record: Mapping[str, Any],
    hierarchy: Hierarchy,
    unconstrained: Mapping[str, FloatArray],
) -> PosteriorDraws:
    """Return the draws of ArviZ's groups, with their stored diagnostics."""
    stats = content.groups["sample_stats"]
    table = pd.DataFrame(
        content.get_array("diagnostics"), record["quantities"], ["r_hat", "ess_bulk", "ess_tail"]
    )
    return PosteriorDraws(
        content.groups["posterior"],
        content.groups["posterior_subjects"].reset_coords(drop=True)[list(hierarchy.predictors)],
        stats,
        Diagnostics(table, int(stats["diverging"].sum()), tuple(record["bfmi"])),
        unconstrained,
    )


def _split_variables(
    stacked: FloatArray, shapes: Mapping[str, Sequence[int]]
) -> dict[str, FloatArray]:
    stops = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
    blocks = np.split(stacked, stops[:-1], axis=2)
    return {
        name: block.reshape(*stacked.shape[:2], *shape)
        for (name, shape), block in zip(shapes.items(), blocks, strict=True)
    }


def _convert_to_json(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)
