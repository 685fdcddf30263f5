"""Saving and loading fits: user-defined rules, trial tables and failed writes (simulated data)."""

import datetime
import errno
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import h5py
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal
from scipy import special, stats

import hierbandit as hb
from hierbandit.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
BUILT_IN_FILE = Path(__file__).with_name("fit_format_1.nc")
# Release 0.3.4 wrote this fit of MyRL(1.0), with the columns of `add_binned_columns`.
USER_RULE_FILE = Path(__file__).with_name("fit_format_1_user_rule.nc")
AGES = np.array([20.0, 35.0, 60.0])


@dataclass(frozen=True, eq=False)
class MyRL(hb.Learner):
    start_value: float = 0.0
    parameters = (hb.Parameter("rate", "logit"),)

    def start(self, values):
        return jnp.zeros_like(values["rate"]) + self.start_value

    def update(self, values, state, reward):
        return state + values["rate"] * (reward - state)

    def belief(self, values, state):
        return hb.Belief(state)


def redefine_rule(**attributes):
    """Return MyRL(1.0) as it would be after an edit of its class."""
    return type("MyRL", (MyRL,), attributes)(1.0)


def update_at_half_rate(self, values, state, reward):
    return state + values["rate"] * (reward - state) / 2


def simulate_frame():
    task = hb.Task(2, 8, 3, hb.BetaRates(2, 2))
    frame = hb.Model.load("delta").simulate(task, 3, seed=1, epsilon=0.3, beta=4).frame
    return frame.assign(age=AGES[frame["subject"] - 1])


def add_binned_columns(frame):
    months = pd.PeriodIndex.from_ordinals(600 + frame["game"], freq="M")
    return frame.assign(
        age_band=pd.cut(frame["age"], [0, 30, 50]),
        age_quantile=pd.qcut(frame["age"], 2),
        interval=pd.arrays.IntervalArray.from_arrays(frame["age"], frame["age"] + 1),
        month=months,
        month_category=pd.Categorical(months),
        date=months.to_timestamp().tz_localize("Europe/Paris"),
        count=frame["game"].astype("Int64"),
    )


def fit_user_rule(trials):
    priors = {"rate": {"intercept": "Normal(3, 0.05)"}}
    model = hb.Model(MyRL(1.0), hb.Softmax(), rate="unpooled", beta="age", priors=priors)
    return model.fit(trials, chains=2, draws=100, tune=40, seed=1, progressbar=False)


@pytest.fixture(scope="module")
def fit():
    """A fit whose trials got their column `age` after reading, and were edited after fitting."""
    trials = hb.read_trials(simulate_frame().drop(columns="age"))
    trials.frame["age"] = AGES[trials.frame["subject"] - 1]
    result = fit_user_rule(trials)
    trials.frame["age"] *= 2
    return result


@pytest.fixture(scope="module")
def saved_path(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    fit.save(path, log_likelihood=False)
    return path


def test_load_same_rule_returns_same_log_likelihood(fit, saved_path):
    loaded = hb.load(saved_path, rules=[MyRL(0.5), MyRL(1)])
    assert_allclose(loaded.log_likelihood["choices"], fit.log_likelihood["choices"])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (MyRL(), r"start_value was 1.0 in the fit, and is now 0.0.*MyRL\(start_value=1.0\)"),
        (redefine_rule(update=update_at_half_rate), "does not reproduce the stored log-likelihood"),
        (redefine_rule(parameters=(hb.Parameter("rate", "probit"),)), "rate was link logit"),
    ],
    ids=["option", "body", "link"],
)
def test_load_changed_rule_raises(saved_path, rule, message):
    with pytest.raises(ValueError, match=message):
        hb.load(saved_path, rules=[rule])


@pytest.mark.extended
def test_load_changed_rule_inside_win_loss_raises(tmp_path):
    frame = simulate_frame().assign(loss=lambda table: np.roll(table["reward"], 3))
    model = hb.Model(
        hb.WinLoss(MyRL(1.0), ["rate"]), hb.Softmax(), rate_win="1", rate_loss=0.5, beta=3
    )
    options = {"chains": 1, "draws": 50, "tune": 20, "seed": 1, "progressbar": False}
    model.fit(hb.read_trials(frame), **options).save(tmp_path / "fit.nc")
    for rule in (MyRL(), redefine_rule(update=update_at_half_rate)):
        with pytest.raises(ValueError, match=r"start_value was|does not reproduce"):
            hb.load(tmp_path / "fit.nc", rules=[rule])
    for rule in (MyRL(1.0), model.agent.learner):
        assert hb.load(tmp_path / "fit.nc", rules=[rule]).model.agent == model.agent


def test_load_released_file_with_binned_columns_restores_them():
    loaded = hb.load(USER_RULE_FILE, rules=[MyRL(1.0)])
    expected = json.loads(USER_RULE_FILE.with_suffix(".json").read_text(encoding="utf-8"))
    assert_allclose(loaded.summary()["mean"], expected["summary"])
    frame = loaded.trials.frame
    assert_frame_equal(frame, add_binned_columns(frame.loc[:, :"age"]))


def test_load_released_file_with_changed_rule_raises(tmp_path):
    for rule in (MyRL(), redefine_rule(update=update_at_half_rate)):
        with pytest.raises(ValueError, match="does not reproduce the stored log-likelihood"):
            hb.load(USER_RULE_FILE, rules=[rule])
    path = shutil.copyfile(USER_RULE_FILE, tmp_path / "fit.nc")
    with h5py.File(path, "a") as content:
        del content["log_likelihood"]
    with pytest.raises(ValueError, match=r"fit of MyRL\(start_value=1.0\) with Softmax, not"):
        hb.load(path, rules=[MyRL()])
    assert hb.load(path, rules=[MyRL(1.0)]).model.agent.learner == MyRL(1.0)


def test_save_trials_edited_after_fit_stores_fitted_data(fit, saved_path):
    loaded = hb.load(saved_path, rules=[MyRL(1.0)])
    assert loaded.trials.frame["age"].tolist() == np.repeat(AGES, 24).tolist()
    assert_frame_equal(hb.slopes(loaded, "age"), hb.slopes(fit, "age"))


def edit_in_place(trials):
    trials.frame.loc[0, "age"] = 99
    trials.frame["reward"].array[:] = 7
    trials.games["subject"] = 1
    trials.origin.labels.name = "edited"


@pytest.mark.parametrize("is_point_fit", [False, True])
def test_fit_trials_edited_in_place_results_unchanged(is_point_fit):
    if is_point_fit:
        trials = hb.read_trials(simulate_frame())
        result = hb.Model.load("delta").fit_map(trials, starts=1)
    else:
        trials = hb.load(BUILT_IN_FILE).trials
        result = replace(hb.load(BUILT_IN_FILE), trials=trials)
    frame, games = trials.frame.copy(), trials.games.copy()
    edit_in_place(trials)
    edit_in_place(result.trials)
    assert_frame_equal(result.trials.frame, frame)
    assert_frame_equal(result.trials.games, games)
    assert result.trials.origin.labels.name is None


DATES = pd.date_range("2024-10-27", periods=4, freq="h", tz="Europe/Paris")
COLUMNS = {
    "cut": pd.cut([1, 2, 30, 4], [0, 2, 5]),
    "qcut": pd.qcut([1.5, 2, 3, 4], 2),
    "cut_dates": pd.cut(DATES, 2),
    "interval": pd.arrays.IntervalArray.from_tuples([(0, 1), None, (1, 2), (2, 3)], "both"),
    "sparse": pd.arrays.SparseArray([0, 0, 3, 0]),
    "sparse_float": pd.arrays.SparseArray([np.nan, 1.5, np.nan, 0]),
    "sparse_bool": pd.arrays.SparseArray([True, False, False, False]),
    "period": pd.PeriodIndex(["2020-01", None, "2020-03", "2020-03"], freq="M"),
    "zoned": DATES,
    "offset": DATES.tz_convert(datetime.timezone(datetime.timedelta(hours=5, minutes=30))),
    "seconds": DATES.tz_localize(None).as_unit("s"),
    "timedelta": pd.to_timedelta([1, None, 3, 4], unit="ms"),
    "complex": np.array([1j, 2, 3, 4]),
    **{
        dtype: pd.array([1, None, 0, 1], dtype=dtype)
        for dtype in ("Int8", "UInt64", "Float32", "boolean")
    },
    "float16": np.ones(4, np.float16),
    "string": pd.array(["a", None, "", "é"], dtype="string[python]"),
    "arrow_list": pd.array([[1], None, [], [2, 3]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
    "arrow_string": pd.array(["a", None, "b", "c"], dtype=pd.ArrowDtype(pa.string())),
    "unused_category": pd.Categorical(["b", "a", None, "b"], ["c", "b", "a"], ordered=True),
    "mixed_category": pd.Categorical([1, "1", 2.5, None]),
    "tuple_category": pd.Categorical(pd.Series([(1, "a"), (2, "b")] * 2)),
    "bool_category": pd.Categorical([True, False, None, True]),
    "period_category": pd.Categorical(pd.period_range("2020", periods=4, freq="Q")),
    "zoned_category": pd.Categorical(DATES[[0, 1, 1, 3]]),
    "empty_category": pd.Categorical([None] * 4),
    **{
        name: pd.Series(cells, dtype=object)
        for name, cells in {
            "mixed": [1, "1", 1.0, True],
            "missing": [None, np.nan, pd.NA, pd.NaT],
            "object_text": ["a", "b", None, "\udcff"],
            "object_integer": [1, 2, 3, 10**30],
            "containers": [[1, "a"], (1, (2,)), {"k": {1}}, b"\x00"],
            "lists": [[1], [2], [], [3, 4]],
            "numbers": [Decimal("1.10"), np.int8(3), np.float32(0.1), float("inf")],
            "pandas_scalars": [DATES[3], pd.Timedelta(1), pd.Period("2020Q1"), pd.Interval(0, 1)],
            "times": [
                datetime.date(2020, 1, 1),
                datetime.time(1, 2),
                datetime.datetime(2024, 10, 27, 2, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
                datetime.timedelta(1, 2, 3),
            ],
        }.items()
    },
}


def save_and_load(fit, trials, path):
    replace(fit, trials=trials).save(path, log_likelihood=False)
    return hb.load(path, rules=[MyRL(1.0)]).trials


def test_save_any_column_type_round_trips(fit, tmp_path):
    trials = hb.read_trials(simulate_frame())
    rows = np.arange(72) % 4
    for name, values in (*COLUMNS.items(), (5, np.arange(4)), ("5", DATES), ((1, "a"), DATES)):
        trials.frame[name] = pd.Series(values).take(rows).reset_index(drop=True)
    actual = save_and_load(fit, trials, tmp_path / "fit.nc").frame
    assert_frame_equal(actual, trials.frame, check_exact=True)
    for name in COLUMNS:
        assert list(map(repr, actual[name][:4])) == list(map(repr, trials.frame[name][:4])), name


def test_save_verbatim_columns_round_trip(fit, tmp_path):
    trials = hb.read_trials(simulate_frame(), verbatim="age")
    assert save_and_load(fit, trials, tmp_path / "fit.nc").verbatim_columns == ("age",)


def test_load_released_file_with_misread_formula_warns_after_each_save(tmp_path):
    path = shutil.copyfile(USER_RULE_FILE, tmp_path / "fit.nc")
    with h5py.File(path, "a") as content:
        # Release 0.3.4 ignored the text after a missing operator, and fitted beta ~ age.
        record = content["hierbandit/record"]
        original, misread = b'"unpooled", "beta": "age"', b'"unpooled","beta":"age x"'
        record[:] = np.frombuffer(record[:].tobytes().replace(original, misread), np.uint8)
    expected = hb.load(USER_RULE_FILE, rules=[MyRL(1.0)])
    for _ in range(2):
        with pytest.warns(UserWarning, match="An earlier release fitted beta ~ 'age x'"):
            loaded = hb.load(path, rules=[MyRL(1.0)])
        assert len(loaded.notes) == len(expected.notes) + 1
        assert_frame_equal(hb.slopes(loaded, "age"), hb.slopes(expected, "age"))
        loaded.save(path, log_likelihood=False)


def test_save_unsupported_object_warns_and_stores_text(fit, tmp_path):
    trials = hb.read_trials(simulate_frame().assign(extra=[range(2)] * 72))
    with pytest.warns(UserWarning, match="type range cannot be stored"):
        loaded = save_and_load(fit, trials, tmp_path / "fit.nc")
    assert set(loaded.frame["extra"]) == {"range(0, 2)"}


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([(row, "a") for row in range(72)], tupleize_cols=False, name=7),
        pd.Index([row if row % 2 else f"row {row}" for row in range(72)], name="row"),
        pd.MultiIndex.from_arrays([pd.cut(np.arange(72), 3), np.arange(72)], names=[1, 0]),
    ],
    ids=["tuples", "mixed", "multi_index"],
)
def test_save_any_index_round_trips(fit, tmp_path, index):
    trials = hb.read_trials(simulate_frame().set_axis(index))
    assert_index_equal(save_and_load(fit, trials, tmp_path / "fit.nc").origin.labels, index)


@pytest.mark.parametrize(
    "create_label",
    [lambda number: (number, "a"), lambda number: datetime.date(2020, 1, number)],
    ids=["tuple", "date"],
)
@pytest.mark.extended
def test_save_object_labels_round_trip(tmp_path, create_label):
    frame = simulate_frame()
    frame[["subject", "choice"]] = frame[["subject", "choice"]].map(create_label)
    trials = hb.read_trials(frame).exclude([create_label(3)], "left early")
    model = hb.Model.load("delta", epsilon="1", beta=3)
    options = {"chains": 1, "draws": 50, "tune": 20, "seed": 1, "progressbar": False}
    model.fit(trials, **options).save(tmp_path / "fit.nc", log_likelihood=False)
    loaded = hb.load(tmp_path / "fit.nc").trials
    assert loaded.arms == loaded.subjects == (create_label(1), create_label(2))
    assert loaded.excluded[0].subject == create_label(3)
    assert_frame_equal(loaded.frame, trials.frame)


def test_save_content_differs_from_fit_raises_and_keeps_file(fit, tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    path.write_text("previous")
    monkeypatch.setattr("pandas.read_feather", lambda _: pd.DataFrame({"values": [0]}))
    with pytest.raises(ValueError, match="which is unchanged"):
        fit.save(path)
    assert path.read_text() == "previous"


@pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_FSIZE")
@pytest.mark.extended
def test_save_disk_full_raises_os_error_and_keeps_fit(tmp_path):
    script = f"""
import errno, resource, hierbandit as hb
fit, limits = hb.load({str(BUILT_IN_FILE)!r}), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
try:
    fit.save("old.nc", log_likelihood=False)
except OSError as error:
    print(errno.errorcode[error.errno], error.filename)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
fit.save("new.nc", log_likelihood=False)
"""
    (tmp_path / "old.nc").write_text("previous")
    command = [sys.executable, "-W", "ignore", "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed == f"EFBIG {tmp_path.resolve() / 'old.nc'}\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.nc", "old.nc"]
    assert (tmp_path / "old.nc").read_text() == "previous"
    assert_frame_equal(hb.load(tmp_path / "new.nc").summary(), hb.load(BUILT_IN_FILE).summary())


def test_main_disk_full_prints_results_and_saves_to_temporary_directory(
    tmp_path, monkeypatch, capsys
):
    stored = hb.load(BUILT_IN_FILE)
    errors = [OSError(errno.ENOSPC, "No space left on device")]

    def fail_once(_):
        if errors:
            raise errors.pop()

    simulate_frame().to_csv(tmp_path / "trials.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hb.Model, "fit", lambda *_, **__: stored)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("os.fsync", fail_once)
    assert main(["fit", "trials.csv", "-m", "delta", "-o", "fit.nc"]) == 4
    printed = capsys.readouterr()
    (fallback_path,) = tmp_path.rglob("*.nc")
    assert "ess_bulk" in printed.out
    assert f"Wrote {fallback_path} instead" in printed.err
    assert_frame_equal(hb.load(fallback_path).summary(), stored.summary())


def test_prior_sensitivity_unpooled_tight_prior_is_flagged(fit):
    rates = special.logit(fit.idata["posterior_subjects"]["rate"].to_numpy())
    expected = stats.norm.logpdf(rates, 3, 0.05).sum(-1)
    actual = fit.idata["log_prior"]["rate"].to_numpy()
    assert_allclose(actual - actual.mean(), expected - expected.mean(), atol=1e-8)
    assert hb.prior_sensitivity(fit).loc["rate", "diagnosis"] != ""
