"""The cause that is named when compared fits have different trials."""

import pytest
from offer_studies import POSITIONS, generate_offer_table, read_offer_table

from hierbandit.analysis.comparison.trial_differences import describe_trial_differences

TABLE = generate_offer_table(0).assign(pupil=1.5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"available": POSITIONS[::-1], "payoffs": None}, "the offers (available=)"),
        ({"context": "phase"}, "the contexts (context=)"),
        ({"scored": None}, "the scored trials (forced=, scored=)"),
        ({"trial_covariates": ["pupil"]}, "the covariate 'pupil'"),
        ({"where": {"subject": 0}}, "the subjects, conditions or games"),
        ({"where": {"phase": "late"}}, "the number or the numbering of the trials"),
    ],
)
def test_describe_trial_differences_one_argument_changed_names_only_that(options, expected):
    first = read_offer_table(TABLE)
    second = read_offer_table(TABLE[::-1], **options)
    assert first.fingerprint != second.fingerprint
    assert describe_trial_differences(first, second) == expected
