"""The HGF against reference trajectories from pyhgf."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb

CASES = json.loads((Path(__file__).parents[2] / "reference" / "hgf.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["tonic_volatility"]))
def test_beliefs_reference_inputs_match_pyhgf(case):
    observed_inputs = np.where(case["observed"], case["inputs"], np.nan)
    table = pd.DataFrame(observed_inputs, columns=case["branches"])
    table["choice"] = np.where(case["chose_A"], "A", "B")
    wins, losses = ({arm: f"{kind}_{arm}" for arm in "AB"} for kind in ("win", "loss"))
    trials = hb.read_trials(table, subject=None, reward=wins, loss=losses)
    tonic_volatility = case["tonic_volatility"]
    beliefs = hb.Model(hb.HGF(), hb.Softmax()).beliefs(
        trials, tonic_volatility=tonic_volatility, beta=1
    )

    def get_columns(infix):
        return beliefs[[name.replace("_", infix) for name in case["branches"]]].to_numpy()

    assert_allclose(get_columns("_"), case["expected_mean_1"], rtol=0, atol=1e-9)
    # pyhgf records the posterior after a trial, and hierbandit the prediction before the next.
    assert_allclose(get_columns("_mu_")[1:], case["mean_2"][:-1], rtol=0, atol=1e-9)
    posterior_precision = 1 / (1 / get_columns("_precision_")[1:] - np.exp(tonic_volatility))
    assert_allclose(posterior_precision, case["precision_2"][:-1], rtol=0, atol=1e-9)
    assert_allclose(beliefs["value_A"], beliefs["win_A"] - beliefs["loss_A"], atol=1e-15)
    assert (get_columns("_lower_") < get_columns("_")).all()
    assert (get_columns("_upper_") > get_columns("_")).all()
