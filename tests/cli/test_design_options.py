"""The options that describe a study's design."""

import shlex

import pytest

from hierbandit.cli.arguments import parse_arguments
from hierbandit.cli.keyword_arguments import build_reader_arguments


def parse_options(options):
    arguments = ["fit", "data.csv", "-m", "rl", "-o", "fit.nc", *shlex.split(options)]
    return build_reader_arguments(parse_arguments(arguments))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--available game", {"available": "game"}),
        ("--available A=a -1=b", {"available": {"A": "a", "-1": "b"}}),
        (
            "--available l r --reward x --reward y",
            {"available": ["l", "r"], "reward": ["x", "y"]},
        ),
        (
            "--context cue set --trial-covariates pupil",
            {"context": ["cue", "set"], "trial_covariates": ["pupil"]},
        ),
        (
            "--arm-covariates value go=cue nogo=0 --arm-covariates size x y",
            {"arm_covariates": {"value": {"go": "cue", "nogo": 0}, "size": ["x", "y"]}},
        ),
        (
            "--payoffs 1=a 2=-0.5 --loss-payoffs c -1",
            {"payoffs": {"1": "a", "2": -0.5}, "loss_payoffs": ["c", -1]},
        ),
        ("--context none", {"context": None}),
        ("--scored is_test", {"scored": "is_test"}),
        ("--scored phase=2 --scored phase=3", {"scored": {"phase": ["2", "3"]}}),
    ],
)
def test_build_reader_arguments_design_options_gives_keywords(options, expected):
    assert parse_options(options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--loss-payoffs 1=a b", "--loss-payoffs as ARM=COLUMN"),
        ("--payoffs 1=a 1=b", "maps '1' to both"),
        ("--arm-covariates m a b --arm-covariates m c d", "maps 'm' to both"),
    ],
)
def test_build_reader_arguments_inconsistent_sources_raises(options, message):
    with pytest.raises(ValueError, match=message):
        parse_options(options)
