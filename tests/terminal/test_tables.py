from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import WIDTH


def test_columns_line_up_to_the_left_or_the_right():
    rows = [["Name", "Rows", "Note"], ["calibrator", "1,200", ""], ["raw", "7", "few"]]

    assert format_table(rows, right=[1]).splitlines() == [
        "  Name         Rows  Note",
        "  calibrator  1,200",
        "  raw             7  few",
    ]


def test_prose_in_the_last_column_goes_on_below_itself():
    prose = " ".join(["word"] * 40)
    lines = format_table([["Labels", prose], ["", "More."]], wrap_last=True).splitlines()

    assert [line[:10] for line in lines] == ["  Labels  ", *[" " * 10] * 3]
    assert " ".join(line[10:] for line in lines) == f"{prose} More."
    assert max(map(len, lines)) <= WIDTH


def test_no_rows_give_no_text():
    assert format_table([]) == ""
