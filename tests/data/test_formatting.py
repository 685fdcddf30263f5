"""The repr of Trials."""

from trial_tables import (
    make_two_subject_table,
)

from hierbandit.data import read_trials


def test_repr_all_trial_types_lists_counts():
    source = make_two_subject_table(
        choice=[1, None, 2, 1], reward=[1, 0, 0, None], forced=[1, 0, 0, 0]
    )
    trials = read_trials(source.assign(trial=[1, 3, 1, 2], condition="rich", simulated=True))
    assert len(trials) == 4
    assert repr(trials).splitlines() == [
        "Trials (simulated)",
        "  subjects   2 ('a', 'b')",
        "  conditions 1 ('rich')",
        "  arms       2 (1, 2)",
        "  games      2, of length 2 to 3",
        "  trials     4 (1 missed, 1 forced, 1 withheld), and 1 missed in gaps of the numbering",
    ]
