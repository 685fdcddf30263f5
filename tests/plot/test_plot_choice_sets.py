"""Figures of studies with offers and contexts."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb

MODEL = hb.Model.load("delta", epsilon=0.5, beta=2)
TABLE = pd.DataFrame(
    {
        "game": [1, 2, 2, 2, 2],
        "cue": list("xxyxy"),
        "left": list("ACCDE"),
        "right": list("BDECC"),
        "choice": list("ACCCE"),
        "reward": [1, 1, 0, 1, 1],
    }
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().texts]


@pytest.fixture(scope="module")
def beliefs():
    trials = hb.read_trials(TABLE, subject=None, available=["left", "right"], context="cue")
    return MODEL.beliefs(trials)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_beliefs_contexts_draws_each_arm_of_game_on_trials_of_its_context(beliefs, is_sparse):
    if is_sparse:
        beliefs = beliefs.astype(dict.fromkeys(beliefs.filter(like="value_"), pd.SparseDtype()))
    figure = hb.plot.beliefs(beliefs, game=2)
    assert [ax.get_ylabel() for ax in figure.axes] == [
        f"value,\narm {arm}\ncontext {context}" for arm, context in ("Cx", "Dx", "Cy", "Ey")
    ]
    assert_allclose(figure.axes[0].lines[0].get_xydata(), [[1, 0], [3, 0.5]])
    assert_allclose(figure.axes[2].lines[0].get_xydata(), [[2, 0], [4, 0]])


def test_beliefs_selected_context_and_arms_draws_only_those(beliefs):
    figure = hb.plot.beliefs(beliefs, game=2, context="y", arms=["C"])
    assert [ax.get_ylabel() for ax in figure.axes] == ["value,\narm C\ncontext y"]
    with pytest.raises(ValueError, match="arms of this game: 'C', 'D', 'E'"):
        hb.plot.beliefs(beliefs, game=2, arms=["A"])


def test_beliefs_ordinary_column_named_context_does_not_split_panels(beliefs):
    table = beliefs.drop(columns="context").assign(context=list("xxyxy"))
    assert len(hb.plot.beliefs(table, game=2).axes) == 3


def test_curves_and_by_condition_accuracy_by_offer_draws_a_series_for_each():
    keys = [[1, 2], pd.CategoricalIndex(["A vs B", "C vs D"]), pd.CategoricalIndex([1, 10])]
    index = pd.MultiIndex.from_product(keys, names=["subject", "offer", "presentation"])
    table = pd.DataFrame({"accuracy": np.arange(8) / 8, "n": 1}, index).reset_index()
    ax = hb.plot.curves(table, "presentation", "accuracy")
    assert get_legend_labels(ax) == ["A vs B", "C vs D"]
    assert_allclose(ax.lines[1].get_xydata(), [[1, 4 / 8], [10, 5 / 8]])
    ax = hb.plot.by_condition(table[table["presentation"] == 1], "accuracy")
    assert_allclose([bar.get_height() for bar in ax.patches], [2 / 8, 4 / 8])


def test_predictive_accuracy_by_presentation_draws_curves_and_chance_line():
    keys = [pd.CategoricalIndex([1, 10]), ["accuracy", "chance"]]
    index = pd.MultiIndex.from_product(keys, names=["presentation", "statistic"])
    table = pd.DataFrame({"observed": [0.4, 0.5, 0.9, 0.5], "lower": 0, "upper": 1}, index)
    ax = hb.plot.predictive(table)
    assert_allclose(ax.lines[0].get_xydata(), [[1, 0.4], [10, 0.9]])
    assert get_legend_labels(ax) == ["accuracy", "chance"]
    assert len(ax.collections) == 1
