"""``available="game"``."""

import pandas as pd
import pytest

from hierbandit.data import read_trials


def make_game_table(*games):
    """Return one game for each string of choices, in which a dot is a missed trial."""
    rows = [(game, label) for game, labels in enumerate(games) for label in labels]
    table = pd.DataFrame(rows, columns=["game", "choice"])
    return table.assign(subject=table["game"] // 2, reward=1).replace({"choice": {".": None}})


def list_offers(trials):
    return ["".join(trials.arms[arm] for arm in row if arm >= 0) for row in trials.codes.offered]


def test_read_trials_linked_labels_offers_whole_set_in_arm_order():
    trials = read_trials(make_game_table("EB", "CA", "B.", "DC", ".."), available="game")
    assert list_offers(trials) == ["BE"] * 2 + ["ACD"] * 2 + ["BE"] * 2 + ["ACD"] * 2 + [""] * 2
    assert trials.codes.offered[0].tolist() == [1, 4, -1]


def test_read_trials_contexts_have_separate_sets():
    table = make_game_table("ABAC.", "BC").assign(cue=[1, 1, 2, 2, None, 1, 2])
    trials = read_trials(table, available="game", context="cue")
    assert list_offers(trials) == ["AB", "AB", "AC", "AC", "", "AB", "AC"]


def test_read_trials_set_of_one_label_raises():
    with pytest.raises(ValueError, match=r"row 2: 'C' never shares a game.*available=\["):
        read_trials(make_game_table("AB", "CC"), available="game")


def test_read_trials_declared_arm_never_chosen_raises():
    with pytest.raises(ValueError, match="'C', which is never chosen"):
        read_trials(make_game_table("AB"), available="game", arms=list("ABC"))


def test_read_trials_sets_sharing_an_arm_raises_unless_declared():
    table = make_game_table(*["AS", "BS"] * 10)
    with pytest.raises(ValueError, match=r"'B' never occurs in a game with 'A'.*sets overlap"):
        read_trials(table, available="game")
    assert read_trials(table, available="game", arms=list("ABS")).codes.offered is None


@pytest.mark.parametrize("available", [None, "game"])
@pytest.mark.parametrize(("pair_count", "cycle_count"), [(5, 4), (20, 1)])
def test_read_trials_counterbalanced_pairs_raises_unless_a_game_has_more(
    available, pair_count, cycle_count
):
    games = [pair * pair_count for pair in ("AB", "CD", "AC", "BD", "AD", "BC") * cycle_count]
    with pytest.raises(ValueError, match=r"row 0.*4 labels.*no game has more than 2.*available="):
        read_trials(make_game_table(*games), available=available)
    assert read_trials(make_game_table(*games, "ABC"), available=available).codes.offered is None


@pytest.mark.parametrize("code", [0, -1, 9, "x", "miss"])
def test_read_trials_missed_code_linking_sets_raises_unless_declared(code):
    table = pd.DataFrame({"game": [1, 1, 1, 2, 2, 2], "choice": [1, 2, code, 3, 4, code]})
    table = table.assign(subject=1, reward=[1, 0, 0, 1, 1, 0])
    with pytest.raises(ValueError, match=rf"row 2.*missed=\[{code!r}\]"):
        read_trials(table, available="game")
    assert read_trials(table, available="game", missed=code).codes.offered[-1].tolist() == [2, 3]


def test_read_trials_rarely_chosen_label_of_a_pair_is_accepted():
    trials = read_trials(make_game_table("A" * 99 + "B", "CD" * 50), available="game")
    assert list_offers(trials)[0] == "AB"
