"""legacy_designs.json holds what hierbandit 0.3.4 computed for the simulated factorial study."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from factorial_study import TRIALS
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit.serialization.migrations.format_1_hierarchy import (
    restore_legacy_hierarchy,
    warn_if_misread,
)

CASES = json.loads(Path(__file__).with_name("legacy_designs.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["arguments"]["epsilon"])
def test_restore_legacy_hierarchy_gives_sampled_design_and_warns_if_misread(case):
    arguments = {"learner": hb.RL(), "policy": hb.Softmax(), **case["arguments"]}
    labels = {"epsilon_term": case["coefficients"], "epsilon_effect": case["effects"]}
    _, hierarchy, notes = restore_legacy_hierarchy(
        arguments, TRIALS, case["description"], xr.Dataset(coords=labels)
    )
    expects_warning = pytest.warns(UserWarning, match="An earlier release fitted epsilon")
    with expects_warning if case["is_misread"] else nullcontext():
        warn_if_misread(notes)
    predictor = hierarchy.predictors["epsilon"]
    assert len(notes) == case["is_misread"]
    assert hierarchy.fixed == {"prior_mean": 0, "beta": 3}
    effects = (*predictor.common_effects, *predictor.random_effects)
    assert [str(effect.prior) for effect in effects] == case["priors"]
    columns = [
        *(effect.columns for effect in predictor.common_effects),
        *(effect.slope for effect in predictor.random_effects),
    ]
    by_game = np.column_stack(columns)[hierarchy.game_cell]
    assert_allclose(np.cos(np.arange(len(by_game))) @ by_game, case["column_checksums"], atol=1e-8)
    assert_allclose(predictor.basis.sum(1), case["basis_row_sums"], atol=1e-8)
