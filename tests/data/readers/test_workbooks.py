"""Workbooks yield their visible data, or an error that names the cell. All data are synthetic."""

import zipfile

import openpyxl
import pandas as pd
import pytest

from hierbandit.data import read_trials

HEADER = ["subject", "trial", "choice", "reward"]
CHOICES = [1, 2, 2, 1, 2, 1, 1, 2]
REWARDS = [1, 0, 1, 1, 0, 0, 1, 0]
ROWS = [[1 + index // 4, 1 + index % 4, CHOICES[index], REWARDS[index]] for index in range(8)]
OTHER_ROWS = [[subject + 2, *values] for subject, *values in ROWS]


@pytest.fixture
def workbook():
    book = openpyxl.Workbook()
    book.remove(book.active)
    add_sheet(book, "main", [HEADER, *ROWS])
    return book


@pytest.fixture
def save_workbook(workbook, tmp_path):
    def save_with_replacement(old=b"", new=b""):
        """Save the workbook, with `old` replaced by `new` in its XML."""
        original = tmp_path / "original.xlsx"
        workbook.save(original)
        path = tmp_path / "study.xlsx"
        with zipfile.ZipFile(original) as source, zipfile.ZipFile(path, "w") as target:
            contents = {name: source.read(name) for name in source.namelist()}
            assert any(old in content for content in contents.values())
            for name, content in contents.items():
                target.writestr(name, content.replace(old, new))
        return path

    return save_with_replacement


def add_sheet(workbook, name, rows, index=None):
    sheet = workbook.create_sheet(name, index)
    for row in rows:
        sheet.append(row)
    return sheet


def set_column(sheet, letter, values):
    for row_number, value in enumerate(values, start=1):
        sheet[f"{letter}{row_number}"] = value


def assert_main_rows(trials):
    assert trials.frame[HEADER].to_numpy().tolist() == ROWS


def write_ods(path, row_attributes="", reward_attributes=None):
    """Write the main sheet, with attributes for row 4 and for its reward cell."""

    def format_cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string" office:string-value="{value}"/>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = [list(map(format_cell, row)) for row in [HEADER, *ROWS]]
    if reward_attributes is not None:
        rows[3][3] = f"<table:table-cell {reward_attributes}/>"
    body = "".join(
        f"<table:table-row {row_attributes if index == 3 else ''}>{''.join(row)}</table:table-row>"
        for index, row in enumerate(rows)
    )
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content xmlns:office="{prefix}:office:1.0" '
            f'xmlns:table="{prefix}:table:1.0" xmlns:calcext="urn:org:documentfoundation:names:'
            'experimental:calc:xmlns:calcext:1.0"><office:body><office:spreadsheet>'
            f'<table:table table:name="main">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


@pytest.mark.parametrize(
    "rows",
    [
        [["subject", "trial_nr", "choice", "reward"], *OTHER_ROWS],
        [["subject", "t", "key", "points"], *OTHER_ROWS],
        [["Person", "Nr", "Key", "Points"], *OTHER_ROWS],
        [["Person", "Nr", "Key", "Points"], OTHER_ROWS[0]],
        [["Key", "Points"], ["left", 1], ["right", 0], ["left", 0]],
        [["subject", "key1", "won1", "key2", "won2"], [3, 1, 0, 2, 1], [4, 2, 0, 2, 1]],
        OTHER_ROWS,
    ],
)
def test_read_trials_second_sheet_of_trials_raises_with_sheet_hint(workbook, save_workbook, rows):
    add_sheet(workbook, "patients", rows)
    with pytest.raises(ValueError, match=r"'main', 'patients'.*sheet="):
        read_trials(save_workbook())
    assert_main_rows(read_trials(save_workbook(), sheet="main"))


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [HEADER],
        [["Notes"], ["Subject 2 was tired."], [2024]],
        [["Study", "Bandit"], ["Subjects", 2], ["Version", 2], ["Room", 14]],
        [["Nr", "Column", "Type"], *([index, name, "int"] for index, name in enumerate(HEADER))],
        [["Date", "By", "Note"], ["May 1", "AB", "started"], ["May 1", "AB", "finished"]],
        [["subject", "age", "condition"], [1, 30, "a"], [2, 41, "b"], [3, 25, "a"]],
    ],
)
def test_read_trials_sheet_without_trials_is_ignored(workbook, save_workbook, rows):
    add_sheet(workbook, "about", rows, index=0)
    assert_main_rows(read_trials(save_workbook()))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_read_trials_hidden_sheet_is_read_only_if_named(workbook, save_workbook, state):
    rows = [[*HEADER, "game"], *([*row, 1] for row in OTHER_ROWS)]
    add_sheet(workbook, "old", rows).sheet_state = state
    assert_main_rows(read_trials(save_workbook()))
    assert read_trials(save_workbook(), sheet="old").subjects == (3, 4)


def test_read_trials_only_hidden_sheet_has_trials_raises_with_sheet_hint(workbook, save_workbook):
    workbook.active = add_sheet(workbook, "about", [["Notes"], ["None yet"]])
    workbook["main"].sheet_state = "hidden"
    with pytest.raises(ValueError, match=r"hidden sheets, 'main'.*sheet="):
        read_trials(save_workbook())


@pytest.mark.parametrize("sheet", ["Main", ["main", "other"], 0, []])
def test_read_trials_unknown_sheet_raises(save_workbook, sheet):
    with pytest.raises(ValueError, match=r"has no sheet .* are 'main'"):
        read_trials(save_workbook(), sheet=sheet)


def test_read_trials_hidden_rows_raise(workbook, save_workbook):
    workbook["main"].row_dimensions[20].hidden = True
    assert_main_rows(read_trials(save_workbook()))
    workbook["main"].row_dimensions.group(4, 5, hidden=True)
    with pytest.raises(ValueError, match=r"hidden .* sheet 'main' of study.xlsx: row 4, 5"):
        read_trials(save_workbook())


@pytest.mark.parametrize("cell", ["C3", "D9", "D10"])
def test_read_trials_uncached_formula_names_cell(workbook, save_workbook, cell):
    workbook["main"][cell] = "=1+1"
    with pytest.raises(ValueError, match=f"Cell {cell} in sheet 'main' .* formula"):
        read_trials(save_workbook())


def test_read_trials_formula_with_placeholder_zero_names_cell(workbook, save_workbook):
    workbook["main"]["D2"] = "=2-1"
    with pytest.raises(ValueError, match=r"Cell D2 .* formula"):
        read_trials(save_workbook(b"</f><v />", b"</f><v>0</v>"))


def test_read_trials_cached_formula_gives_result(workbook, save_workbook):
    workbook["main"]["D2"] = "=2-1"
    workbook["main"]["G2"] = "=SUM(D2:D9)"
    assert_main_rows(read_trials(save_workbook(b"2-1</f><v />", b"2-1</f><v>1</v>")))


def test_read_trials_formula_with_empty_result_is_withheld_outcome(workbook, save_workbook):
    workbook["main"]["D2"] = '=""'
    trials = read_trials(save_workbook(b'<c r="D2">', b'<c r="D2" t="str">'))
    assert trials.frame["reward"].isna().tolist() == [True] + [False] * 7


@pytest.mark.parametrize("cells", ["D4:D5", "C3:C4", "C2:D2"])
def test_read_trials_merged_trial_cells_name_range(workbook, save_workbook, cells):
    workbook["main"].merge_cells(cells)
    with pytest.raises(ValueError, match=f"{cells} in sheet 'main' .* merged"):
        read_trials(save_workbook())


def test_read_trials_merged_labels_apply_to_each_row(workbook, save_workbook):
    set_column(workbook["main"], "E", ["group", "patient", None, None, None, "control"])
    for cells in ("A2:A5", "A6:A9", "E2:E5", "E6:E12"):
        workbook["main"].merge_cells(cells)
    trials = read_trials(save_workbook())
    assert_main_rows(trials)
    assert trials.frame["group"].tolist() == ["patient"] * 4 + ["control"] * 4


@pytest.mark.parametrize("first_id", [20200000000000001, 1234567890123450])
def test_read_trials_numeric_id_beyond_15_digits_names_cell(workbook, save_workbook, first_id):
    set_column(workbook["main"], "A", ["subject", *[first_id] * 4, *[first_id + 1000] * 4])
    with pytest.raises(ValueError, match=r"'subject', cell A2 .* 15 digits"):
        read_trials(save_workbook())


@pytest.mark.parametrize("ids", [("20200000000000001", "20200000000000002"), (10**15 - 2, 10**14)])
def test_read_trials_long_exact_ids_are_kept(workbook, save_workbook, ids):
    set_column(workbook["main"], "A", ["subject", *[ids[0]] * 4, *[ids[1]] * 4])
    set_column(workbook["main"], "E", ["microseconds", *[17 * 10**14] * 8])
    assert set(map(str, read_trials(save_workbook()).subjects)) == set(map(str, ids))


def test_read_trials_text_cells_keep_their_spelling(workbook, save_workbook):
    set_column(workbook["main"], "E", ["version", *["1.0"] * 4, *["1.0b"] * 4])
    assert read_trials(save_workbook()).frame["version"].tolist() == ["1.0"] * 4 + ["1.0b"] * 4


def test_read_trials_text_ids_with_two_spellings_are_not_merged(workbook, save_workbook):
    set_column(workbook["main"], "A", ["subject", *["1.0"] * 4, *["1"] * 4])
    assert read_trials(save_workbook()).subjects == ("1", "1.0")


@pytest.mark.parametrize(("column", "value"), [("choice", "#DIV/0!"), ("condition", "#N/A")])
def test_read_trials_error_value_as_label_raises(workbook, save_workbook, column, value):
    rows = [
        {"subject": index, "choice": "lr"[index % 2], "condition": "ab"[index % 2]}
        for index in range(6)
    ]
    rows[2][column] = rows[5][column] = value  # openpyxl stores an error, not text.
    add_sheet(workbook, "errors", [[*rows[0], "reward"], *([*row.values(), 1] for row in rows)])
    with pytest.raises(ValueError, match=f"'{column}', line 4 .*{value}"):
        read_trials(save_workbook(), sheet="errors")


def test_read_trials_rows_above_sheet_header_raise(workbook, save_workbook):
    add_sheet(workbook, "sorted", [*ROWS[:4], HEADER, *ROWS[4:]])
    with pytest.raises(ValueError, match=r"Line 1 of sheet 'sorted' .* above the header"):
        read_trials(save_workbook(), sheet="sorted")


@pytest.mark.parametrize(
    ("row_attributes", "reward_attributes", "message"),
    [
        ('table:visibility="filter"', None, "hidden .* row 4"),
        ("", 'table:formula="of:=1"', "Cell D4 .* formula"),
        ("", 'office:value-type="float" office:value="1" table:number-rows-spanned="2"', "D4:D5"),
    ],
)
def test_read_trials_ods_markup_names_cell(tmp_path, row_attributes, reward_attributes, message):
    assert_main_rows(read_trials(write_ods(tmp_path / "study.ods")))
    with pytest.raises(ValueError, match=message):
        read_trials(write_ods(tmp_path / "study.ods", row_attributes, reward_attributes))


@pytest.mark.parametrize("column", ["choice", "reward"])
def test_read_trials_spreadsheet_error_cell_raises(tmp_path, column):
    table = pd.DataFrame({"choice": [1, 2] * 4, "reward": [0, 0, 1, 1] * 2}, dtype=object)
    table.loc[3, column] = "#DIV/0!"  # openpyxl stores this as an error, not as text.
    path = tmp_path / "study.xlsx"
    table.to_excel(path, index=False)
    with pytest.raises(ValueError, match=f"Column '{column}', .* 5 .*#DIV/0!"):
        read_trials(path)
