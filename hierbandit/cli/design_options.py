"""The options that state a study's offers, contexts, covariates, payoffs and scored trials."""

import argparse
from functools import partial

# The keywords of `read_trials` that these options set.
DESIGN_OPTIONS = (
    "available",
    "context",
    "arm_covariates",
    "trial_covariates",
    "payoffs",
    "loss_payoffs",
    "scored",
)


def add_design_options(parser: argparse.ArgumentParser) -> None:
    """Add an option for each of `DESIGN_OPTIONS`."""
    add_option = parser.add_argument_group(
        "design",
        "A SOURCE is ARM=COLUMN or ARM=NUMBER, for each arm; or a COLUMN for each column of "
        "--available.",
    ).add_argument
    add_list_option = partial(add_option, nargs="+", action="extend")
    add_list_option(
        "--available",
        metavar="COLUMN",
        help="the columns of offered labels; or ARM=COLUMN for each arm's true/false column; or "
        "'game' if each game offers its own set",
    )
    add_list_option(
        "--context", metavar="COLUMN", help="interleaved cues that reuse arm labels, or 'none'"
    )
    add_option(
        "--arm-covariates",
        metavar=("NAME", "SOURCE"),
        nargs="+",
        action="append",
        help="a quantity shown with each arm before the choice; repeat it for more",
    )
    add_list_option("--trial-covariates", metavar="COLUMN", help="numbers that rules may read")
    add_list_option("--payoffs", metavar="SOURCE", help="the reward that each arm would give")
    add_list_option("--loss-payoffs", metavar="SOURCE", help="the loss that each arm would give")
    add_option(
        "--scored",
        metavar="COLUMN",
        action="append",
        help="true on the free choices to score; or COLUMN=VALUE, repeatable",
    )
