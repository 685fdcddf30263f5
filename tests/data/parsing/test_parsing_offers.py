"""``available=`` as columns of labels or of flags."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from hierbandit.data import read_trials

SIDES = ["left", "right"]


def make_pair_table(**columns):
    defaults = {
        "subject": "s",
        "left": ["A", "D", "B", "C"],
        "right": ["B", "C", "A", "A"],
        "choice": ["A", "C", "B", "A"],
        "reward": [1, 1, 0, 0],
    }
    return pd.DataFrame(defaults | columns)


def make_flag_table(label_count, offered_labels):
    flags = {
        f"has_{label}": [label in row for row in offered_labels] for label in range(label_count)
    }
    choices = [row[-1] for row in offered_labels]
    table = pd.DataFrame(flags).assign(subject="s", choice=choices, reward=1)
    return table, {label: f"has_{label}" for label in reversed(range(label_count))}


def test_read_trials_label_columns_gives_positions_and_unchosen_arms():
    trials = read_trials(make_pair_table(), available=SIDES)
    assert trials.arms == ("A", "B", "C", "D")
    assert trials.codes.offered.tolist() == [[0, 1], [3, 2], [1, 0], [2, 0]]
    assert trials.codes.arm.tolist() == [0, 2, 1, 0]
    assert trials.input_columns == ("left", "right")


def test_read_trials_label_columns_with_arms_uses_their_order():
    trials = read_trials(make_pair_table(), available=SIDES, arms=list("EDCBA"))
    assert trials.codes.offered.tolist() == [[4, 3], [1, 2], [3, 4], [2, 4]]


def test_read_trials_label_spellings_denote_one_arm():
    table = make_pair_table(
        left=[1, 2, 3, 1], right=["2", "3.0", " 1", "03"], choice=[1.0, 3, 1, 3]
    )
    trials = read_trials(table, available=SIDES)
    assert trials.arms == (1, 2, 3)
    assert trials.codes.offered.tolist() == [[0, 1], [1, 2], [2, 0], [0, 2]]


def test_read_trials_single_offer_is_neither_free_nor_scored():
    table = make_pair_table(
        left=["A", None, "NA", "C"], right=["B", "C", None, "A"], choice=["A", "C", None, "A"]
    )
    codes = read_trials(table, available=SIDES).codes
    assert codes.offered.tolist() == [[0, 1], [-1, 2], [-1, -1], [2, 0]]
    assert codes.scored.tolist() == codes.free.tolist() == [True, False, False, True]
    assert codes.seen.row.tolist() == [0, 1, 3]


@pytest.mark.parametrize("available", [SIDES, {"A": "shown", "B": "shown"}, "game"])
def test_read_trials_complete_offers_keeps_fingerprint(available):
    table = make_pair_table(
        left=["A", None, "A", "A"], right=["B", None, "B", "B"], choice=["A", None, "B", "A"]
    ).assign(shown=[1, None, 1, 1])
    trials = read_trials(table, available=available)
    assert trials.codes.offered is None
    assert trials.fingerprint == read_trials(table).fingerprint


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"choice": list("ABBA")}, r"'choice', row 1: 'B' was not offered.*'D', 'C'"),
        ({"choice": list("ACBZ")}, r"row 3: 'Z' was not offered"),
        ({"choice": list("LRLR")}, r"row 0.*'L', 'R' are positions.*table\['left'\]\.where"),
        ({"right": list("BCBA")}, r"'right', row 2: 'B' is offered twice"),
        ({"right": list("B?AA"), "choice": list("ADBA")}, r"'right', row 1.*missed=\['\?'\]"),
        ({"right": list("BCAa")}, r"'right', row 3: 'a' may be a variant.*verbatim='right'"),
    ],
)
def test_read_trials_invalid_offer_names_row(columns, message):
    with pytest.raises(ValueError, match=message):
        read_trials(make_pair_table(**columns), available=SIDES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"available": "left"}, "list of two or more"),
        ({"available": ["left"]}, "list of two or more"),
        ({"available": {"left", "right"}}, "list of two or more"),
        ({"available": ["left", "left"]}, "distinct columns"),
        ({"available": ["choice", "left"]}, "other than the choice column"),
        ({"available": ["left", "rihgt"]}, "no column 'rihgt'.*Correct available="),
        ({"available": SIDES, "arms": list("ABC")}, "'left', row 1: 'D' is not among arms="),
        ({"available": {"A": "left", "B": "right"}}, "'left', row 0: 'A' is not a valid flag"),
        ({"available": {"A": "reward", "B": "reward"}, "arms": list("ABC")}, "one key for each"),
    ],
)
def test_read_trials_invalid_available_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_trials(make_pair_table(), reward="reward", **arguments)


def test_read_trials_rare_unrewarded_offered_label_is_accepted():
    table = pd.DataFrame({"subject": 1, "left": [1] * 200 + [0], "right": 2})
    table = table.assign(choice=[1, 2] * 100 + [0], reward=[1, 1, 0, 1] * 50 + [0])
    assert read_trials(table, available=SIDES).arms == (0, 1, 2)


def test_read_trials_few_flags_uses_arm_index_as_position():
    table, available = make_flag_table(3, [(0, 1), (1, 2), (0, 2)])
    offered = read_trials(table, available=available).codes.offered
    assert offered.tolist() == [[0, 1, -1], [-1, 1, 2], [0, -1, 2]]


def test_read_trials_many_flags_reserves_first_position_for_first_arm():
    table, available = make_flag_table(120, [(0, 7), (5, 119), (1, 2)])
    offered = read_trials(table, available=available).codes.offered
    assert offered.tolist() == [[0, 7, -1], [-1, 5, 119], [-1, 1, 2]]


def test_read_trials_over_100_offers_at_once_raises():
    table, available = make_flag_table(101, [(0, 1), tuple(range(101))])
    with pytest.raises(ValueError, match=r"row 1.*limit of 100"):
        read_trials(table, available=available)


@pytest.mark.parametrize("seed", range(3))
def test_read_trials_random_offers_matches_loop_in_file_and_frame(seed, tmp_path):
    rng = np.random.default_rng(seed)
    records = []
    for trial in range(40):
        labels = [f"s{number}" for number in rng.choice(12, 3, replace=False)]
        labels[rng.integers(3)] = None if rng.random() < 0.3 else "fixed"
        record = {"subject": 1, "trial": trial, "choice": rng.choice(list(filter(None, labels)))}
        for position, label in enumerate(labels):
            record |= {f"at{position}": label, f"pay{position}": rng.integers(9) / 2}
        records.append(record)
    payoffs = ["pay0", "pay1", "pay2"]
    arguments = {"available": ["at0", "at1", "at2"], "arm_covariates": {"size": payoffs}}
    table = pd.DataFrame(records)
    trials = read_trials(table, reward=payoffs, **arguments)

    expected_outcomes = set()
    for row, record in enumerate(records):
        for position, arm in enumerate(trials.codes.offered[row]):
            assert (trials.arms[arm] if arm >= 0 else None) == record[f"at{position}"]
            expected_size = record[f"pay{position}"] if arm >= 0 else np.nan
            np.testing.assert_equal(trials.codes.covariates["size"][row, position], expected_size)
            if arm >= 0:
                expected_outcomes.add((row, arm, expected_size))
    rows, arms, outcomes = trials.codes.seen
    assert sorted(zip(rows, arms, outcomes[:, 0], strict=True)) == sorted(expected_outcomes)

    table.sample(frac=1, random_state=rng).to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    for source in (tmp_path / "a.csv", trials.frame):
        assert read_trials(source, reward=payoffs, **arguments).fingerprint == trials.fingerprint
    # The frame's seen_reward_<arm> columns replace the argument.
    assert read_trials(trials.frame, **arguments).fingerprint == trials.fingerprint


@pytest.mark.parametrize("available", [SIDES, "game"])
def test_read_trials_2000_labels_needs_no_array_of_rows_by_labels(available):
    game = np.repeat(np.arange(1000), 10)
    table = pd.DataFrame({"subject": game // 50, "game": game, "left": 2 * game + 1})
    table = table.assign(right=2 * game + 2, choice=table["left"] + np.arange(10_000) % 2)
    table = table.assign(pay_left=1.0, pay_right=0.0)
    reward = ["pay_left", "pay_right"] if available == SIDES else "pay_left"
    sizes = {"size": {label: label / 2 for label in range(1, 2001)}}
    read_trials(table[:20], available=available, reward=reward)  # Completes the lazy imports.
    tracemalloc.start()
    trials = read_trials(table, available=available, reward=reward, arm_covariates=sizes)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < len(table) * 2000 / 2
    assert trials.codes.offered[-1].tolist() == [1998, 1999]
    assert trials.codes.covariates["size"][-1].tolist() == [999.5, 1000]
    assert len(trials.frame.columns) < 10


def test_read_trials_too_many_arms_in_one_game_raises():
    labels = np.arange(8000)
    table = pd.DataFrame({"subject": 1, "left": labels, "right": labels + 8000, "reward": 1})
    with pytest.raises(ValueError, match=r"8,000 rows times 16,000 arms .*game="):
        read_trials(table.assign(choice=labels), available=SIDES)
