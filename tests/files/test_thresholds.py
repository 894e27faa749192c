"""Small tables on either side of each number that decides how a file is read."""

import io

import laspy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import closefit as cf

RNG = np.random.default_rng(0)
ROWS = RNG.uniform([100, 10, 1000], [900, 90, 9000], (12, 3)).round(1)
ABSORBANCES = RNG.uniform(0, 1, (8, 6)).round(3)
POINTS = RNG.uniform(40, 60, (8, 6)).round(3)


def csv(rows, label=None):
    text = ""
    for i, row in enumerate(rows):
        cells = [f"{value:.10g}" for value in row]
        if label is not None:
            cells.insert(0, label.format(i))
        text += ",".join(cells) + "\n"
    return text


def outcome(path, **options):
    """The number of rows that are read, or "refused"."""
    try:
        return len(cf.read(path, **options).to_numpy())
    except cf.ClosefitError:
        return "refused"


@pytest.mark.parametrize(
    ("first", "below", "expected"),
    [
        ([400, 402, 404], ABSORBANCES[:3], "names"),
        ([400, 402, 404], ABSORBANCES[:2], "data"),
        ([400, 402], ABSORBANCES, "data"),
        ([400, 410, 421], ABSORBANCES, "names"),
        ([400, 410, 425], ABSORBANCES[:4], "data"),
        ([400, 410, 425], ABSORBANCES[:5], "refused"),
        ([400.5, 410.1, 425.7, 460.2, 465.3], ABSORBANCES, "names"),
        ([400.5, 410.1, 425.7, 460.2], ABSORBANCES, "data"),
        ([400, 450, 500], POINTS, "names"),
        ([400, 500, 600], POINTS, "refused"),
        ([1500, 2500, 3500], POINTS, "names"),
        ([81, 83, 90, 92, 97], POINTS / 10 + 50, "data"),
        ([131, 133, 140, 142, 147], POINTS / 10 + 50, "names"),
        ([2019, 2020], POINTS, "names"),
        ([1019, 1020], POINTS, "data"),
        ([3019, 3020], POINTS, "data"),
    ],
)
def test_a_first_row_of_numbers(write, first, below, expected):
    rows = {"names": len(below), "data": len(below) + 1, "refused": "refused"}
    assert outcome(write(csv([first, *below[:, : len(first)]]))) == rows[expected]


def test_a_header_names_most_columns_and_a_title_few(write):
    rows = csv(ABSORBANCES[:, :4])
    assert cf.read(write("a,b,c,\n" + rows)).columns == ("a", "b", "c", "x4")
    assert cf.read(write("Run,March,,\n" + rows)).columns == ("x1", "x2", "x3", "x4")


def test_names_are_found_above_three_lines_about_the_columns(write):
    header = "name,a,b,c\nMethod,ICP,XRF,AAS\n,mm,mm,kg\nstring,float,float,float\n"
    assert cf.read(write(header + csv(ROWS, "S{}"))).columns == ("a", "b", "c")


def test_titles_with_numbers_do_not_make_a_label_numeric(write):
    table = cf.read(write("2024,Site,Kim\n2025,Site,Lee\na,b\n" + csv(ROWS[:2, :2], "S{}")))
    assert table.columns == ("a", "b")


@pytest.mark.parametrize(("doses", "columns"), [(5, ("a",)), (12, ("dose", "a"))])
def test_a_few_round_values_with_a_unit_are_groups(write, doses, columns):
    rows = [f"{5 * (i % doses + 1)} mg,{a}\n" for i, a in enumerate(ROWS[:, 0])]
    assert cf.read(write("dose,a\n" + "".join(rows))).columns == columns


def test_a_cover_sheet_may_hold_two_numbers(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": [2024, 3]}).to_excel(book, sheet_name="cover", index=False)
        pd.DataFrame(ROWS[:3], columns=list("abc")).to_excel(book, sheet_name="data", index=False)
    assert cf.read(path).columns == ("a", "b", "c")


MEAN, SD, SUMS = ROWS.mean(axis=0), ROWS.std(axis=0, ddof=1), ROWS.sum(axis=0)


@pytest.mark.parametrize(
    ("label", "values", "expected"),
    [
        ("Mean", MEAN * 1.0015, 12),
        ("Mean", MEAN * 1.003, "refused"),
        ("Mean", MEAN + 0.2 * SD, "refused"),
        ("Mean", MEAN + 0.4 * SD, 13),
        ("SD", SD * 1.07, "refused"),
        ("SD", SD * 1.15, 13),
        ("Total", [SUMS[0], 12.5, 1234.5], 12),
        ("North", SUMS * (1 + 7e-5), "refused"),
        ("North", SUMS * (1 + 1.5e-4), 13),
    ],
)
def test_how_closely_a_summary_must_agree(write, label, values, expected):
    path = write("name,a,b,c\n" + csv(ROWS, "S{}") + csv([values], label))
    assert outcome(path) == expected


@pytest.mark.parametrize(("mean", "expected"), [("1.2,2.8", 4), ("1.3,2.7", "refused")])
def test_a_summary_may_be_rounded_to_its_last_digit(write, mean, expected):
    rows = [[0.24, 1.76], [2.24, 3.76], [0.74, 3.26], [1.74, 2.26]]  # the mean is 1.24, 2.76
    assert outcome(write("name,a,b\n" + csv(rows, "S{}") + f"Mean,{mean}\n")) == expected


def test_one_sum_among_many_columns_makes_no_total(write):
    rows = POINTS[:, :4]
    total = [rows[:, 0].sum(), 1, 2, 3]
    assert outcome(write("name,a,b,c,d\n" + csv(rows, "S{}") + csv([total], "Total"))) == 9


@pytest.mark.parametrize(("scale", "expected"), [(1, 4), (10, "refused"), (0.11, "refused")])
def test_small_whole_numbers_may_add_up_by_chance(write, scale, expected):
    rows = np.array([[3, 9], [8, 2], [4, 6], [15, 17]]) * scale
    assert outcome(write("a,b\n" + csv(rows))) == expected


@pytest.mark.parametrize(("label", "expected"), [("SE", 13), ("Max", "refused")])
def test_a_symbol_below_a_summary_may_be_a_name(write, label, expected):
    footer = csv([SUMS], "Total") + csv([[120.5, 85.5, 1200.5]], label)
    assert outcome(write("name,a,b,c\n" + csv(ROWS, "S{}") + footer)) == expected


@pytest.mark.parametrize(("group", "expected"), [(1, 24), (2, 12)])
def test_totals_in_every_other_row_are_a_category(write, group, expected):
    groups = np.split(ROWS, len(ROWS) // group)
    text = "".join(csv(rows, "S{}") + csv([rows.sum(axis=0)], "Total") for rows in groups)
    assert outcome(write("name,a,b,c\n" + text)) == expected


@pytest.mark.parametrize(("notes", "expected"), [(8, 4), (12, "refused")])
def test_more_notes_than_rows_are_a_table_that_was_misread(write, notes, expected):
    assert outcome(write("a,b,c\n" + csv(ROWS[:4]) + "see the report\n" * notes)) == expected


def test_every_note_below_an_empty_line_is_left_out(write):
    assert outcome(write("name,a,b,c\n" + csv(ROWS, "S{}") + "\n" + "checked,,,\n" * 11)) == 12


def test_a_refusal_offers_to_pass_over_all_rows_of_properties(write):
    labels = "Nominal", "Upper tol", "Lower tol", "USL", "LSL"
    properties = "".join(f"{label},1,2,3\n" for label in labels)
    with pytest.raises(cf.ClosefitError, match='lines="1:1,7:"'):
        cf.read(write("part,a,b,c\n" + properties + csv(ROWS, "S{}"))).to_numpy()


def test_a_few_zero_bytes_are_padding_and_many_are_no_text(write):
    text = "a,b,c,d,e,f\n" + csv(np.tile(POINTS, (4, 1)) + 1e-7)
    assert outcome(write(text + "\0" * (len(text) // 60))) == 32
    assert outcome(write(text + "\0" * (len(text) // 30))) == "refused"


def test_a_tab_beats_spaces_unless_they_find_far_more_numbers(write):
    labelled = "".join(f"plot {1000 + i} of {2000 + i}\t{a}\n" for i, a in enumerate(ROWS[:, 0]))
    assert cf.read(write(labelled)).to_numpy().shape == (12, 1)
    spaced = csv(POINTS).replace(",", " ").replace(" ", "\t", 1)
    assert cf.read(write(spaced)).to_numpy().shape == (8, 6)


@pytest.mark.parametrize(("width", "separator"), [(2, "comma"), (6, "space")])
def test_a_header_picks_the_separator_unless_another_finds_far_more_numbers(
    write, width, separator
):
    rows = csv(POINTS[:, :width]).replace(",", " ").replace("\n", " ,12345\n")
    assert f"{separator}-separated" in cf.read(write("#place,count\n" + rows)).description


def test_a_new_las_file_keeps_nine_digits_and_long_names(closefit, write, tmp_path):
    points = RNG.uniform(0, 900, (30, 4)).round(6) + [5e5, 5e6, 0, 0]
    text = io.StringIO()
    np.savetxt(text, points, "%.6f", ",", header="x,y,z," + "w" * 40, comments="")
    closefit("normals", write(text.getvalue()), "-o", tmp_path / "out.las")
    written = laspy.read(tmp_path / "out.las")
    assert_allclose(written.xyz, points[:, :3], rtol=0, atol=1e-7)
    assert_allclose(written["w" * 30], points[:, 3])


def test_two_numbers_beside_an_empty_label_have_no_pattern(write):
    assert outcome(write(",0.25,9.5\n" + csv(ABSORBANCES[:, :2], "S{}"))) == 9


def test_a_header_shows_that_rows_end_in_a_separator(write):
    text = "Run 5,of,the,first,day\na,b\n" + csv(ROWS[:, :2]).replace("\n", ",\n")
    assert cf.read(write(text)).columns == ("a", "b")


def test_a_label_of_a_property_in_every_row_is_a_category(write):
    assert outcome(write("quantity,a,b,c\n" + csv(ROWS, "mass"))) == 12


def test_decimals_below_a_whole_number_put_a_grouped_one_in_doubt(write):
    assert outcome(write("a\tb\n2\t3.5\n1.5\t2.5\n1,234\t4.5\n")) == "refused"


def test_a_column_typed_with_decimals_is_no_counter(write):
    rows = [f"{i}.0,{a},{b}\n" for i, (a, b, _) in enumerate(ROWS[1:], 2)]
    assert cf.read(write("v,a,b\n1,1.5,2.5\n" + "".join(rows))).columns == ("v", "a", "b")


def test_a_very_wide_table_has_room_for_a_title_and_a_header(write):
    names = ",".join(f"g{j}" for j in range(8000))
    assert outcome(write(f"Survey\n{names}\n" + csv(np.tile(ROWS[:2, :2], 4000)))) == 2


@pytest.mark.parametrize("corner", ["id", ""])
def test_a_title_that_lacks_one_cell_does_not_replace_repeated_names(write, corner):
    table = cf.read(write(f"Run 5,March,Kim\n{corner},a,a,b\n" + csv(ROWS, "S{}")))
    assert table.columns == ("a", "a_2", "b")


@pytest.mark.parametrize("below", ["", ",mm,mm,kg\n", "mm,mm,kg\n", "raw,raw,raw\n"])
def test_names_may_lack_the_cell_above_the_labels(write, below):
    assert cf.read(write("a,b,c\n" + below + csv(ROWS, "S{}"))).columns == ("a", "b", "c")
