"""`read_trials`: load a source, assign column roles, validate the rows and build `Trials`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import cast

from hierbandit.data.assembly import ParsedColumns, build_trials
from hierbandit.data.columns import (
    ColumnArgument,
    Default,
    assign_roles,
    find_column,
    find_default_column,
    get_role_names,
    list_requested_columns,
    resolve_verbatim,
)
from hierbandit.data.parsing.choices import ArmVocabulary
from hierbandit.data.parsing.covariates import join_subject_table, load_subject_table
from hierbandit.data.parsing.design import (
    check_array_size,
    read_design_contexts,
    read_scoring,
    read_stated_offers,
)
from hierbandit.data.parsing.design_arguments import Availability, DesignArguments, PerArmArgument
from hierbandit.data.parsing.filenames import (
    FILE_COLUMN,
    FILE_SUBJECT_COLUMN,
    add_file_name_column,
    check_one_subject_per_file,
)
from hierbandit.data.parsing.game_sets import infer_game_offers
from hierbandit.data.parsing.inferred_arms import InferredArms
from hierbandit.data.parsing.outcome_values import OutcomeValues
from hierbandit.data.parsing.outcomes import read_outcomes
from hierbandit.data.parsing.row_keys import read_row_keys
from hierbandit.data.parsing.rule_covariates import read_rule_covariates
from hierbandit.data.parsing.selection import (
    RowSelector,
    build_row_mask,
    check_summary_rows,
    check_trial_types,
    filter_rows,
)
from hierbandit.data.parsing.undeclared_contexts import check_context_columns
from hierbandit.data.parsing.unused_columns import check_unused_columns
from hierbandit.data.readers.sources import (
    Names,
    Source,
    check_headers,
    concatenate_tables,
    load_tables,
)
from hierbandit.data.table import Table
from hierbandit.data.trials import Trials
from hierbandit.data.values import read_forced_flags


def read_trials(
    source: Source,
    *,
    subject: str | Default | None = Default.BY_NAME,
    game: str | Sequence[str] | Default | None = Default.BY_NAME,
    trial: str | Default | None = Default.BY_NAME,
    choice: str | Default = Default.BY_NAME,
    reward: str | Sequence[str] | Mapping[Hashable, str] | Default = Default.BY_NAME,
    loss: str | Sequence[str] | Mapping[Hashable, str] | Default | None = Default.BY_NAME,
    condition: str | Sequence[str] | Default | None = Default.BY_NAME,
    forced: str | RowSelector | Default | None = Default.BY_NAME,
    available: Availability | None = None,
    context: str | Sequence[str] | Default | None = Default.BY_NAME,
    arm_covariates: Mapping[str, PerArmArgument] | None = None,
    trial_covariates: str | Sequence[str] | None = None,
    payoffs: PerArmArgument | None = None,
    loss_payoffs: PerArmArgument | None = None,
    scored: str | RowSelector | None = None,
    arms: Iterable[Hashable] | None = None,
    missed: Hashable | Iterable[Hashable] = (),
    where: RowSelector | None = None,
    subjects: Source | None = None,
    subject_pattern: str | None = None,
    skip: Names = (),
    sheet: Names | None = None,
    reward_values: OutcomeValues | None = None,
    loss_values: OutcomeValues | None = None,
    verbatim: Names = (),
) -> Trials:
    """Read and validate a table with one row per bandit trial.

    A column argument defaults to the column of the same name, in any letter case, or to
    hBayesDM's ``subjID``, ``outcome`` or ``gain``. None assigns no column to the role; a column
    with the role's name is then kept with the suffix ``_original``. The arguments from
    `available` to `scored` have no default column.

    A *per-arm* argument is a dict from each arm's label to its column. If `available` is a list
    of columns, it may also be a list in the same order, or a dict with those columns as keys.

    Parameters
    ----------
    source : DataFrame, path or list of paths
        A DataFrame, which is not modified; or a file, glob, directory or zip archive of CSV, TSV,
        Excel, Parquet or JSON files. With several files, a column ``file`` is added.
    subject : str or None, optional
        The column of subject IDs. Without such a column, each file is a subject whose ID is the
        file name. None if all rows belong to one subject.
    game : str, list of str or None, optional
        The column or columns that identify a game. Beliefs are reset at the start of each game.
        Labels may restart in each subject and condition. None for one game per subject.
    trial : str or None, optional
        The column of trial numbers. An occasional gap is a missed trial. Without such a
        column, each game's trials are in row order.
    choice : str, optional
        The column of chosen arms. An empty cell, NA, NaN, None, null, "no response" or
        "timeout" is a missed trial.
    reward : str, dict or list, optional
        The column of rewards. An empty cell in a row with a choice is a withheld outcome. If
        subjects also observed the outcomes of unchosen arms, a per-arm argument.
    loss : str, dict, list or None, optional
        As `reward`, for tasks in which a trial can have both a win and a loss. Losses may be all
        positive or all negative.
    condition : str, list of str or None, optional
        The column or columns that identify each game's condition.
    forced : str, dict, function or None, optional
        The boolean column that marks forced trials, which update beliefs but are not scored; or a
        dict or function that selects them, as for `where`.
    available : list, dict or "game", optional
        The arms on offer; by default, all. A list of columns of offered labels, one for each
        position, in which an empty cell offers nothing; a dict from each label to its boolean
        column; or ``"game"``: labels that share any game form a set, which those games offer.
    context : str, list of str or None, optional
        The column or columns of interleaved cues or pairs that reuse labels. Each label is a
        separate arm in each context. By default there is none, even if a column has this name,
        and an unused column that is evidently a context raises an error. None disables that check.
    arm_covariates : dict, optional
        A per-arm argument for each name of a quantity that is shown before the choice. A number
        may replace a column.
    trial_covariates : list of str, optional
        The numeric or boolean columns that learners and policies may read.
    payoffs, loss_payoffs : dict or list, optional
        Per-arm arguments with the reward and the loss that each arm would give, of which only
        the chosen arm's are observed. They make `reward` and `loss` optional.
    scored : str, dict or function, optional
        The trials to score, selected as for `forced`. Other free choices only update beliefs.
    arms : list, optional
        The labels of all arms, chosen or not. By default, the labels that occur, sorted.
    missed : label or list, optional
        Additional choice values that mark a missed trial, such as -1.
    where : dict or function, optional
        The rows to keep: a dict from columns to a value or list of values, such as
        ``{"phase": "main"}``; or a function from the table to a boolean mask.
    subjects : DataFrame or path, optional
        A subject table, joined as by `Trials.join`.
    subject_pattern : str, optional
        A regular expression whose first group extracts the subject ID from each file name.
    skip : str or list, optional
        The names of files, zip archives or subdirectories to omit, optionally with wildcards.
        Each must match at least one path.
    sheet : str or list, optional
        The sheets to read; required if several could contain trials, or for a hidden sheet.
    reward_values, loss_values : dict, optional
        The number for each outcome code, as in ``{"win": 1, "lose": 0}``. The key ``""`` is an
        empty cell, and the value None a withheld outcome. Other cells are read as numbers.
    verbatim : str or list, optional
        The columns whose values are accepted even if they resemble a missing value (``"NA"``,
        -999), an outcome code, or a variant spelling of another label.

    Returns
    -------
    Trials
        Its repr summarizes how the table was parsed.

    Raises
    ------
    ValueError
        If the table is invalid or ambiguous. The message names the column, the row and the
        argument that resolves the ambiguity.

    Examples
    --------
    >>> table = pd.DataFrame({"id": "007", "key": ["f", "j", None], "won": [1, 0, 0]})
    >>> read_trials(table, subject="id", choice="key", reward="won")
    Trials
      subjects   1 ('007')
      conditions none
      arms       2 ('f', 'j')
      games      1, of length 3
      trials     3 (1 missed, 0 forced, 0 withheld)
    """
    forced_selector = forced if isinstance(forced, Mapping) or callable(forced) else None
    column_arguments: dict[str, ColumnArgument] = {
        "subject": subject,
        "condition": condition,
        "game": game,
        "trial": trial,
        "choice": choice,
        "reward": reward,
        "loss": loss,
        "forced": cast(ColumnArgument, forced) if forced_selector is None else None,
    }
    design = DesignArguments(
        available=available,
        context=None if context is Default.BY_NAME else context,
        arm_covariates={} if arm_covariates is None else arm_covariates,
        trial_covariates=() if trial_covariates is None else trial_covariates,
        payoffs=payoffs,
        loss_payoffs=loss_payoffs,
        scored=scored,
    )
    arm_columns = [*design.list_input_columns(), *design.list_payoff_columns()]
    design_names = [*arm_columns, *design.list_trial_columns()]
    expected_columns = [*get_role_names("subject"), *get_role_names("reward"), *design_names]
    for role, argument in column_arguments.items():
        expected_columns += list_requested_columns(role, argument)
    file_tables = load_tables(
        source, expected_columns, skip, sheet, names_identify_subjects=subject_pattern is not None
    )
    add_file_column = len(file_tables) > 1 or FILE_COLUMN in expected_columns
    table, dropped_count = _concatenate_and_filter(file_tables, where, add_file_column)

    lacks_subject_column = (
        subject is Default.BY_NAME
        and find_default_column("subject", list(table.cells.columns)) is None
    )
    if subject_pattern is not None or (lacks_subject_column and table.origin.files):
        table = add_file_name_column(table, FILE_SUBJECT_COLUMN, subject_pattern)
        column_arguments["subject"] = FILE_SUBJECT_COLUMN
    columns = list(table.cells.columns)
    roles = assign_roles(column_arguments, columns, arm_columns, has_payoffs=payoffs is not None)
    design_columns = set(filter(None, (find_column(name, columns) for name in design_names)))
    used_columns = {*chain.from_iterable(roles.values()), *design_columns}
    check_headers(file_tables, sorted(used_columns - {FILE_COLUMN, FILE_SUBJECT_COLUMN}))
    id_column_names = [*roles.get("subject", []), *get_role_names("subject")]
    subject_tables = [] if subjects is None else [load_subject_table(subjects, id_column_names)]
    table, *subject_tables = resolve_verbatim(verbatim, table, *subject_tables)

    choice_column = roles["choice"][0]
    vocabulary = ArmVocabulary.from_arguments(arms, missed, has_offers=available is not None)
    offers = read_stated_offers(table, choice_column, design, vocabulary)
    is_by_game = isinstance(available, str)
    inferred_arms = None
    if arms is None and (available is None or is_by_game):
        inferred_arms = InferredArms(
            table, choice_column, offers.choices, vocabulary, used_columns, is_by_game
        )
        inferred_arms.check_labels()
    is_missed = ~offers.has_choice
    if where is None:
        check_trial_types(table, is_missed)
    if roles.get("subject") == [FILE_SUBJECT_COLUMN] and subject_pattern is None:
        check_one_subject_per_file(table)
    row_keys = read_row_keys(table, roles)
    if "subject" in roles:
        check_summary_rows(table, roles["subject"][0], row_keys.subject, is_missed)
    # In a re-read frame, the column `context` is a copy of the one that context= names.
    context_copies = [] if design.context is None else ["context"]
    check_unused_columns(row_keys, column_arguments, [*design_columns, *context_copies])
    contexts = read_design_contexts(table, choice_column, design, is_missed)
    if is_by_game:
        offers = infer_game_offers(
            table, choice_column, offers.choices, row_keys.game_index, contexts
        )
    check_array_size(offers, row_keys.game_index, contexts)

    is_forced = None
    if forced_selector is not None:
        is_forced = build_row_mask(table, forced_selector, "forced")
    elif "forced" in roles:
        is_forced = read_forced_flags(table, roles["forced"][0], is_missed)
    outcome_values = {"reward": reward_values, "loss": loss_values}
    outcomes = read_outcomes(row_keys, column_arguments, design, offers, outcome_values)
    scoring = read_scoring(table, design, offers, is_forced)
    covariates = read_rule_covariates(table, roles, design, offers)
    parsed = ParsedColumns(row_keys, offers, contexts, outcomes, is_forced, scoring, covariates)
    trials = build_trials(parsed, design)
    if inferred_arms is not None:
        inferred_arms.check_sets(row_keys, offers, contexts, outcomes)
    if context is Default.BY_NAME:
        check_context_columns(row_keys, offers.choices, outcomes, is_forced, used_columns)

    frame = trials.frame
    verbatim_columns = table.verbatim_columns
    for subject_table in subject_tables:
        frame = join_subject_table(frame, subject_table, id_column_names)
        verbatim_columns += subject_table.verbatim_columns
    return replace(trials, frame=frame, dropped=dropped_count, verbatim_columns=verbatim_columns)


def _concatenate_and_filter(
    file_tables: Sequence[Table], where: RowSelector | None, add_file_column: bool
) -> tuple[Table, int]:
    """Return the rows of `file_tables` that `where` selects, and the number of rows dropped."""
    table = concatenate_tables(file_tables)
    if isinstance(where, Mapping):
        check_headers(file_tables, [name for name in where if _has_column(table, name)])
    if add_file_column and table.origin.files and not _has_column(table, FILE_COLUMN):
        table = add_file_name_column(table, FILE_COLUMN)
    filtered_table = table if where is None else filter_rows(table, where)
    return filtered_table, len(table.cells) - len(filtered_table.cells)


def _has_column(table: Table, name: str) -> bool:
    return find_column(name, list(table.cells.columns)) is not None
