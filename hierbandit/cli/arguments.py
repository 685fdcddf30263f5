"""The command line's options, help text and exit statuses."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from functools import partial
from importlib.metadata import version
from pathlib import Path

from hierbandit.cli.design_options import DESIGN_OPTIONS, add_design_options


class ExitStatus(IntEnum):
    """The exit status of the command."""

    SUCCESS = 0
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    OUTPUT_REDIRECTED = 4
    INTERRUPTED = 130


# The help text of each option that names a column, by the keyword of `read_trials`.
COLUMN_OPTIONS = {
    "subject": "who played (default: that column, or else the file's name)",
    "game": "what tells games apart, at whose start beliefs start afresh",
    "trial": "trial numbers",
    "choice": "the chosen arm",
    "reward": "its reward; under full feedback, repeat it as ARM=COLUMN for each arm, or as "
    "COLUMN for each column of --available",
    "loss": "a loss that can come with or without a reward; or ARM=COLUMN, as for --reward",
    "condition": "each game's condition",
    "forced": "true on trials that are learned from but not scored; or COLUMN=VALUE, repeatable",
}
OUTCOME_ROLES = ("reward", "loss")
OUTCOME_CODE_OPTIONS = tuple(f"{role}_values" for role in OUTCOME_ROLES)
# Every option that is passed to `read_trials` under the same name, except `where`.
READER_OPTIONS = (
    *COLUMN_OPTIONS,
    "missed",
    "arms",
    "subjects",
    "subject_pattern",
    "skip",
    "sheet",
    "verbatim",
    *OUTCOME_CODE_OPTIONS,
    *DESIGN_OPTIONS,
)
_EXIT_STATUS_HELP = (
    f"Exit status: {ExitStatus.SUCCESS} done; {ExitStatus.BAD_INPUT} bad input; "
    f"{ExitStatus.NOT_CONVERGED} a fit did not converge, though its output is written; "
    f"{ExitStatus.OUTPUT_REDIRECTED} the output could not be written to its path, and is in a "
    f"temporary directory; {ExitStatus.INTERRUPTED} interrupted."
)


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse a command line, in which a pair such as ``-1=0`` is a value and not an option."""
    # argparse takes text with a leading space for a value, and the pairs' parsers strip it.
    escaped = [f" {text}" if re.match(r"-([\d.][^=]*)?=", text) else text for text in arguments]
    return build_parser().parse_args(escaped)


def add_option_hints(message: str) -> str:
    """Append to an error `message` the option for each `read_trials` keyword that it mentions."""
    keywords = "|".join([*READER_OPTIONS, "where"])
    mentions = dict.fromkeys(re.findall(rf"\b({keywords})=(None)?", message))
    hints = [
        f"{keyword}={value} is --{keyword.replace('_', '-')} {value.lower()}".strip()
        for keyword, value in mentions
    ]
    return f"{message} (Here, {'; '.join(hints)}.)" if hints else message


def build_parser() -> argparse.ArgumentParser:
    """Return the parser, with a subparser for each command."""
    parser = argparse.ArgumentParser(
        prog="hierbandit",
        description="Hierarchical Bayesian inference on how people play multi-armed bandits.",
        epilog=_EXIT_STATUS_HELP,
    )
    parser.add_argument("--version", action="version", version=version("hierbandit"))
    subparsers = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    def add_command(name: str, summary: str, example: str = "") -> argparse.ArgumentParser:
        epilog = f"Example: hierbandit {name} {example}".strip() + f". {_EXIT_STATUS_HELP}"
        return subparsers.add_parser(name, help=summary, description=summary, epilog=epilog)

    _add_fit_options(
        add_command(
            "fit", "fit a model to trials, and save the fit", "raw/ --game block -m dbm -o dbm.nc"
        )
    )
    _add_compare_options(
        add_command("compare", "rank saved fits of the same trials", "dbm.nc rl.nc -o ranking.csv")
    )
    _add_report_options(
        add_command(
            "report", "write an HTML report of one saved fit, or of several", "dbm.nc -o dbm.html"
        )
    )
    _add_simulate_options(
        add_command("simulate", "let a model play a task", "-m rl --set epsilon=0.3 -o sim.csv")
    )
    _add_models_options(
        add_command("models", "list the named models, or show one with its priors", "prl_rp")
    )
    _add_demo_options(
        add_command("demo", "simulate a small study, fit DBM, FBM and RL to it, and compare them")
    )
    return parser


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="+", help="files, directories or globs: CSV, TSV, Excel, Parquet, JSON"
    )
    _add_model_and_set_options(
        parser,
        "a parameter's fixed value, or its formula: 'b=age + (1 | subject)'; 'b=~1' shares it",
    )
    parser.add_argument(
        "--correlate",
        choices=("parameters", "conditions", "all"),
        help="which random effects are correlated",
    )
    _add_output_options(parser, "the netCDF file to write")
    _add_column_options(parser)
    add_design_options(parser)
    _add_outcome_code_options(parser)
    _add_row_and_file_options(parser)
    _add_sampling_options(parser)


def _add_column_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument_group(
        "columns", "Each defaults to the column of its name; 'none' means that there is none."
    ).add_argument
    for role, help_text in COLUMN_OPTIONS.items():
        add_option(
            f"--{role}",
            metavar="COLUMN",
            nargs="+" if role in ("game", "condition") else None,
            action="append" if role in (*OUTCOME_ROLES, "forced") else "store",
            help=help_text,
        )


def _add_outcome_code_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument_group("outcome codes").add_argument
    for role in OUTCOME_ROLES:
        add_option(
            f"--{role}-values",
            metavar="CODE=NUMBER",
            type=_parse_outcome_code,
            nargs="+",
            action="extend",
            help=f"the number for each code in the {role} column; '=0' reads an empty cell as 0, "
            "and CODE=none marks a withheld outcome",
        )


def _add_row_and_file_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument_group("rows and files").add_argument
    add_option(
        "--where",
        metavar="COLUMN=VALUE",
        type=_parse_pair,
        action="append",
        default=[],
        help="keep only such rows; repeat it for more values or columns",
    )
    add_list_option = partial(add_option, nargs="+", action="extend")
    add_list_option("--missed", metavar="LABEL", help="choices that mark a missed trial")
    add_list_option("--arms", metavar="LABEL", help="all arms, chosen or not")
    add_option("--subjects", metavar="FILE", help="a table about the subjects, for formulas")
    add_option("--subject-pattern", metavar="REGEX", help="picks the subject from a file's name")
    add_list_option("--skip", metavar="NAME", help="files to leave out")
    add_list_option("--sheet", metavar="NAME", help="the sheets of a workbook to read")
    add_list_option(
        "--verbatim", metavar="COLUMN", help="columns whose values are meant as they stand"
    )
    add_option(
        "--exclude",
        metavar="SUBJECT=REASON",
        type=_parse_pair,
        action="append",
        default=[],
        help="leave a subject out, on the record; repeat it for more",
    )


def _add_sampling_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument_group("sampling").add_argument
    add_option("--chains", type=int, default=4, help="(default: %(default)s)")
    add_option("--draws", type=int, help="for each chain (default: until the checks pass)")
    add_option("--tune", type=int, help="warm-up draws for each chain (default: 50 to 175)")
    add_option("--target-accept", type=float, help="(default: 0.8)")
    add_option("--cores", type=int, help="(default: all that this process may use)")
    add_option("--seed", type=int, help="(default: a random one, which the fit records)")


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    _add_saved_fit_options(parser)
    _add_output_options(
        parser, "a CSV file for the table, which is printed in any case", required=False
    )


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    _add_saved_fit_options(parser)
    _add_output_options(parser, "the HTML file to write")
    parser.add_argument(
        "--schedule",
        metavar="ARM=COLUMN",
        type=_parse_pair,
        action="append",
        default=[],
        help="what an arm would have paid, for one fit's predictive check; give it for each arm",
    )


def _add_simulate_options(parser: argparse.ArgumentParser) -> None:
    _add_model_and_set_options(
        parser, "a parameter's value for all agents; others are drawn from the prior"
    )
    _add_output_options(parser, "the CSV file to write")
    add_option = parser.add_argument
    add_option("--subjects", type=int, default=20, help="agents (default: %(default)s)")
    add_option("--games", type=int, default=10, help="in each condition (default: %(default)s)")
    add_option("--arms", type=int, default=2, help="for --beta and --normal (default: %(default)s)")
    add_option(
        "--trials",
        type=int,
        default=20,
        help="a game, unless --task sets it (default: %(default)s)",
    )
    add_option("--seed", type=int, help="(default: a random one)")
    add_option = parser.add_mutually_exclusive_group().add_argument
    add_option("--task", choices=("guo_yu", "win_loss_tutorial"), help="a published design")
    add_option(
        "--rates", metavar="RATE", type=float, nargs="+", help="each arm's fixed reward rate"
    )
    add_option(
        "--beta",
        metavar=("A", "B"),
        type=float,
        nargs=2,
        default=(2, 2),
        help="draw each game's rates from this Beta distribution (default: 2 2)",
    )
    add_option(
        "--normal",
        metavar=("MEAN", "SD", "NOISE"),
        type=float,
        nargs=3,
        help="pay normal rewards, about means drawn for each game",
    )


def _add_models_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a model's name, hBayesDM's name for it, or a file")


def _add_demo_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument
    add_option(
        "--figure", type=Path, help="a new .png, .pdf or .svg file (default: hierbandit-demo.png)"
    )
    add_option("--subjects", type=int, default=6, help="agents (default: %(default)s)")
    add_option(
        "--games", type=int, default=40, help="in each of four environments (default: %(default)s)"
    )
    add_option("--seed", type=int, default=1, help="(default: %(default)s)")


def _add_model_and_set_options(parser: argparse.ArgumentParser, set_help: str) -> None:
    parser.add_argument(
        "-m", "--model", required=True, help="a name from 'hierbandit models', or a TOML file"
    )
    parser.add_argument(
        "--set", metavar="NAME=VALUE", type=_parse_pair, action="append", default=[], help=set_help
    )


def _add_saved_fit_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument
    add_option("fits", nargs="+", type=Path, help="files from 'hierbandit fit'")
    add_option(
        "--criterion", choices=("loo", "waic", "kfold"), default="loo", help="(default: loo)"
    )
    add_option(
        "--unit", choices=("game", "trial", "subject"), help="what is left out (default: by design)"
    )
    add_option(
        "--refits", type=int, default=3, help="the most fits that LOO may repeat (default: 3)"
    )


def _add_output_options(
    parser: argparse.ArgumentParser, help_text: str, required: bool = True
) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=required, help=help_text
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def _parse_pair(text: str) -> tuple[str, str]:
    """Parse ``NAME=VALUE``."""
    name, separator, value = text.partition("=")
    if not (name and separator):
        raise argparse.ArgumentTypeError(f"{text!r} needs the form NAME=VALUE")
    return name.strip(), value.strip()


def _parse_outcome_code(text: str) -> tuple[str, float | None]:
    """Parse ``CODE=NUMBER``. An empty code stands for an empty cell."""
    code, separator, number = text.rpartition("=")
    with suppress(ValueError):
        if separator:
            return code.strip(), None if number.strip().lower() == "none" else float(number)
    raise argparse.ArgumentTypeError(f"{text!r} needs the form CODE=NUMBER, such as win=1")
