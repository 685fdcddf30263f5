"""A resolved hierarchy as JSON: its cells, design matrices, links and priors.

A loaded fit uses these as they were sampled, whatever the formulas and defaults mean later.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import pandas as pd

from hierbandit.agents.outcome_encoding import OutcomeScale
from hierbandit.agents.parameters import Parameter
from hierbandit.serialization.json_values import decode_value, encode_array, encode_value
from hierbandit.specification.correlations import Correlations
from hierbandit.specification.design_matrices import DesignColumn, Multiplicand
from hierbandit.specification.formula_parser import Variable
from hierbandit.specification.formulas import Formula, RandomEffectTerm
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.parameter_specification import ParameterSpecification
from hierbandit.specification.predictors import CommonEffect, Predictor, RandomEffect
from hierbandit.specification.priors import Prior

# Each stored type's tag, class, and keys in the order of the class's fields. Tags and keys are part
# of the file format: append a key for a new field that has a default, and never rename one.
_SCHEMA: dict[str, tuple[type, str]] = {
    "hierarchy": (Hierarchy, "cells game_cell predictors fixed correlations"),
    "correlations": (Correlations, "labels blocks eta"),
    "predictor": (
        Predictor,
        "specification formula common_effects random_effects design_columns basis common_table "
        "levels level_weights",
    ),
    "specification": (
        ParameterSpecification,
        "parameter formula explicit_priors has_explicit_link outcome_scale",
    ),
    "parameter": (
        Parameter,
        "name link intercept shared open_range units nominal bounds needs_complement covariate",
    ),
    "outcome_scale": (OutcomeScale, "origin unit"),
    "prior": (Prior, "family values"),
    "formula": (
        Formula,
        "common_terms random_terms columns factor_columns numeric_columns subtracted_columns "
        "has_auto",
    ),
    "random_term": (RandomEffectTerm, "slope groups block has_double_bar"),
    "common_effect": (CommonEffect, "name prior columns is_standardized"),
    "random_effect": (RandomEffect, "term prior slope group_index group_labels"),
    "design_column": (DesignColumn, "multiplicands dtype"),
    "multiplicand": (Multiplicand, "variable level mean sd"),
    "variable": (Variable, "column function"),
}
_TAGS = {stored_type: tag for tag, (stored_type, _) in _SCHEMA.items()}


def encode_hierarchy(hierarchy: Hierarchy) -> Any:
    """Return the JSON form of `hierarchy`."""
    return _encode(hierarchy)


def decode_hierarchy(encoded: Any) -> Hierarchy:
    """Return the hierarchy that `encode_hierarchy` encoded."""
    hierarchy: Hierarchy = _decode(encoded)
    return hierarchy


def _encode(value: Any) -> Any:
    """Encode schema types, tables and containers as objects, and the rest by `encode_value`."""
    if (tag := _TAGS.get(type(value))) is not None:
        members = (
            [getattr(value, field.name) for field in fields(value)]
            if is_dataclass(value)
            else value
        )
        keys = _SCHEMA[tag][1].split()
        return {"type": tag, "fields": dict(zip(keys, map(_encode, members), strict=True))}
    if isinstance(value, pd.DataFrame):
        columns = {name: encode_array(column) for name, column in value.items()}
        return {"type": "table", "row_count": len(value), "columns": columns}
    if isinstance(value, dict):
        return {"type": "dict", "items": {key: _encode(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return {"type": type(value).__name__, "items": list(map(_encode, value))}
    return encode_value(value)


def _decode(encoded: Any) -> Any:
    if not isinstance(encoded, dict):
        return decode_value(encoded)
    match encoded["type"]:
        case "table":
            arrays = {name: decode_value(array) for name, array in encoded["columns"].items()}
            columns = {name: pd.Series(array, dtype=array.dtype) for name, array in arrays.items()}
            return pd.DataFrame(columns, index=pd.RangeIndex(encoded["row_count"]))
        case "dict":
            return {key: _decode(item) for key, item in encoded["items"].items()}
        case "list":
            return list(map(_decode, encoded["items"]))
        case "tuple":
            return tuple(map(_decode, encoded["items"]))
        case tag:
            stored_type, keys = _SCHEMA[tag]
            members = encoded["fields"]
            return stored_type(*(_decode(members[key]) for key in keys.split()[: len(members)]))
