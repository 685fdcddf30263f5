import io
from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import hierbandit as hb

LONG_LABELS = ["bipolar disorder, $remitted$", "major depression", "healthy controls", "a_b"]
FORMAT_1_PATH = Path(__file__).parents[1] / "serialization" / "fit_format_1.nc"


def test_posteriors_two_conditions_draws_medians_and_subject_means(rl_fit):
    figure = hb.plot.posteriors(rl_fit, truth={"b": 4})
    figure.canvas.draw()
    epsilon_ax, b_ax = figure.axes
    medians = rl_fit.idata["posterior"]["epsilon"].median(("chain", "draw"))
    assert_allclose(epsilon_ax.lines[0].get_ydata().astype(float), medians)
    subjects = rl_fit.subjects().query("parameter == 'epsilon'")
    assert_allclose(epsilon_ax.lines[-1].get_ydata(), subjects["mean"])
    assert_allclose(epsilon_ax.lines[-1].get_xdata() > 1, subjects["condition"] == "poor $2")
    assert_allclose(b_ax.lines[-1].get_ydata(), [4])
    assert not any(label.get_parse_math() for label in epsilon_ax.get_xticklabels())
    assert "simulated" in figure.get_suptitle()
    plt.close(figure)


def test_by_condition_and_curves_draw_means_and_standard_errors():
    table = pd.DataFrame(
        {"condition": ["$b$", "$b$", "a", "a"], "x": [1, 2] * 2, "y": [1, 3, 5, 9]}
    )
    ax = hb.plot.by_condition({"$one$": table, "two": table[2:]}, "y", reference={"a": 1, "$b$": 2})
    assert_allclose([bar.get_height() for bar in ax.patches], [2, 7, np.nan, 7])
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 1], [[1, 3], [5, 9]])
    assert_allclose(np.array(ax.collections[-1].get_segments())[:, 0, 1], [2, 1])
    texts = [*ax.get_xticklabels(), *ax.get_legend().texts]
    assert not any(text.get_parse_math() for text in texts)
    ax = hb.plot.curves(table.rename_axis(columns="simulated data"), "x", "y")
    assert_allclose([line.get_ydata() for line in ax.lines], [[1, 3], [5, 9]])
    assert ax.get_title("right") == "simulated data"
    with pytest.raises(ValueError, match="no column 'z'"):
        hb.plot.curves(table, "x", "z")
    plt.close("all")


def test_beliefs_selected_subject_draws_one_game():
    model = hb.Model.load("hgf", tonic_volatility=-2, beta=2)
    table = model.beliefs(model.simulate(hb.Task.win_loss_tutorial(), 4, seed=1))
    figure = hb.plot.beliefs(table, subject=2)
    game = table[table["subject"] == 2]
    expectations, true_rates, outcomes = (line.get_ydata() for line in figure.axes[3].lines)
    assert_allclose([expectations, true_rates], [game["loss_2"], game["loss_rate_2"]])
    assert_allclose(outcomes, game["loss"].where(game["choice"] == 2))
    assert figure.get_suptitle() == "subject 2, game 1 (simulated data)"
    with pytest.raises(ValueError, match="no subject 9"):
        hb.plot.beliefs(table, subject=9)
    plt.close(figure)


def test_posterior_fixed_parameter_raises(rl_fit):
    with pytest.raises(ValueError, match="It estimated epsilon, b"):
        hb.plot.posterior(rl_fit, "prior_mean")


def build_marked_table(columns, index=None):
    return pd.DataFrame(columns, index).rename_axis(columns="simulated data, NOT CONVERGED")


def generate_figures(fit, n_subjects):
    """Yield each kind of figure, with long labels, for `n_subjects` subjects."""
    rng = np.random.default_rng(0)
    intervals = {"mean": [-0.2, 0, 0.1, 3], "lower": -1, "upper": 4}
    yield hb.plot.posteriors(fit)
    with pytest.warns(hb.ConvergenceWarning):
        unconverged_figure = hb.plot.posteriors(hb.load(FORMAT_1_PATH))
    yield unconverged_figure
    yield hb.plot.posterior(fit, "epsilon", truth=0.4)
    yield hb.plot.beliefs(fit.beliefs(2))

    contrasts = {
        "parameter": list("aabb"),
        "contrast": [f"{label} - {LONG_LABELS[1]}" for label in LONG_LABELS],
        **intervals,
        "of": "typical subject",
        "scale": "natural",
    }
    yield hb.plot.contrasts(build_marked_table(contrasts))
    pessimism = {**intervals, "true_mean": 0.5, "reported": 0, "reported_sem": 1}
    yield hb.plot.pessimism(build_marked_table(pessimism, pd.Index(LONG_LABELS, name="group")))

    comparison = {"elpd_diff": [0, -1e2, -1e4, -12345], "dse": 90}
    yield hb.plot.comparison(build_marked_table(comparison, LONG_LABELS))
    elpd = {f"elpd_{label}": rng.normal(-300, 50, n_subjects) for label in LONG_LABELS}
    yield hb.plot.comparison_by_subject(build_marked_table(elpd | {"best": "", "lead": 0}))

    yield hb.plot.predictive(build_marked_table({**intervals, "observed": 1}, LONG_LABELS))
    curve_index = pd.MultiIndex.from_product([LONG_LABELS, range(15)], names=["condition", "trial"])
    curves = {"observed": rng.random(60), "lower": 0, "upper": 1}
    yield hb.plot.predictive(build_marked_table(curves, curve_index))
    yield hb.plot.calibration(build_marked_table({"predicted": [0.1, 0.8], "observed": [0.2, 0.7]}))

    earnings = build_marked_table(
        {
            "condition": rng.choice(LONG_LABELS, n_subjects),
            "trial": rng.integers(3, size=n_subjects),
            "earned": rng.random(n_subjects),
        }
    )
    yield hb.plot.by_condition(dict.fromkeys(LONG_LABELS[:2], earnings), "earned")
    yield hb.plot.curves(earnings, "trial").set_title("A", loc="left")

    runs = pd.DataFrame(
        {"status": "converged", "true": LONG_LABELS * 2, "best": rng.choice(LONG_LABELS, 8)}
    )
    yield hb.plot.confusion(hb.ModelRecovery(tuple(LONG_LABELS), runs))
    estimates = {"replicate": 0, "parameter": ["b", "gamma"] * n_subjects}
    for column in ("truth", "median", "lower", "upper", "link_truth", "link_median"):
        estimates[column] = rng.random(2 * n_subjects)
    yield hb.plot.recovery(hb.ParameterRecovery(build_marked_table(estimates), runs))
    sizes = pd.MultiIndex.from_product([[20, 400], [5, 50]], names=["n_subjects", "n_games"])
    power = {"power": [0.1, 0.5, 0.6, 1], "lower": 0.05, "upper": 1}
    yield hb.plot.power(build_marked_table(power, sizes))


def find_visible_texts(figure):
    """Return the texts that are drawn, excluding the labels of ticks outside the axis limits."""
    hidden_labels = set()
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        ticks = [*axis.majorTicks, *axis.minorTicks]
        visible_ticks = {tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high}
        hidden_labels |= {tick.label1 for tick in ticks if tick not in visible_ticks}
    return [
        text
        for text in figure.findobj(Text)
        if text.get_visible() and text.get_text() and text not in hidden_labels
    ]


@pytest.mark.parametrize("n_subjects", [3, 400])
@pytest.mark.extended
def test_figures_long_labels_neither_overlap_nor_clip_and_keep_rc_params(rl_fit, n_subjects):
    original_rc_params = dict(plt.rcParams)
    for index, drawing in enumerate(generate_figures(rl_fit, n_subjects)):
        figure = drawing.get_figure(root=True)
        figure.canvas.draw()
        boxes = {text: text.get_window_extent().padded(-1) for text in find_visible_texts(figure)}
        for text, box in boxes.items():
            assert all(figure.bbox.contains(*corner) for corner in box.corners()), (index, text)
        for first, second in combinations(boxes, 2):
            both_rotated = first.get_rotation() == second.get_rotation() == 45
            assert both_rotated or not boxes[first].overlaps(boxes[second]), (index, first, second)
        assert all(ax.get_ylabel() for ax in figure.axes)
        assert figure.axes[-1].get_xlabel()
        plt.close(figure)
    assert dict(plt.rcParams) == original_rc_params


def test_save_new_and_given_axes_keeps_text_editable():
    table = build_marked_table({"elpd_diff": [0, -5], "dse": [0, 2]}, ["$a$", "b"])
    ax = hb.plot.comparison(table)
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], [[0, 0], [-7, -3]])
    svg = io.StringIO()
    ax.figure.savefig(svg, format="svg")
    assert ">$a$</text>" in svg.getvalue()
    given_ax = plt.subplots()[1]
    assert hb.plot.comparison(table, ax=given_ax) is given_ax
    pdf = io.BytesIO()
    hb.plot.save(given_ax, pdf, format="pdf")
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()
    plt.close("all")
