"""Which lines are rows, which are the header, and what a refusal offers."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import closefit as cf

ROWS = np.random.default_rng(0).uniform([100, 10, 1000], [900, 90, 9000], (12, 3)).round(1)
STATISTICS = {
    "Total": np.sum,
    "North (Total)": np.sum,
    "average": np.mean,
    "1σ": lambda rows, axis: np.std(rows, axis, ddof=1),
    "SD": np.std,
    "Median": np.median,
    "Min": np.min,
    "Max": np.max,
    "n": lambda rows, axis: [len(rows)] * 3,
}


def lines(rows, label="S{}"):
    return "".join(
        f"{label.format(i)},{a:.1f},{b:.1f},{c:.1f}\n" for i, (a, b, c) in enumerate(rows)
    )


def summary(label, rows):
    return lines([STATISTICS[label](rows, axis=0)], label)


def ways_round(path):
    """The rows that each option named in a refusal gives."""
    with pytest.raises(cf.ClosefitError, match=r"line \d+") as refusal:
        cf.read(path).to_numpy()
    options = [{"lines": span} for span in re.findall(r'lines="(.*?)"', str(refusal.value))]
    options += [{"keep_totals": True}] * ("keep_totals" in str(refusal.value))
    return [len(cf.read(path, **option).to_numpy()) for option in options]


@given(
    st.lists(st.sampled_from(list(STATISTICS)), min_size=1, max_size=3, unique=True), st.booleans()
)
def test_rows_go_where_label_and_arithmetic_agree(tmp_path_factory, labels, blank):
    text = "name,a,b,c\n"
    for group in np.split(ROWS, [7]):
        text += lines(group) + "".join(summary(label, group) for label in labels) + "\n" * blank
    (path := tmp_path_factory.mktemp("rows") / "t.csv").write_text(
        text + summary("Total", ROWS), "utf-8"
    )
    with pytest.warns(cf.ClosefitWarning, match="totals on lines 9, "):
        model = cf.pca(path)
    assert_allclose(model.mean, ROWS.mean(axis=0))
    assert "totals on lines 9, " in model.notes[0]
    assert len(cf.pca(path, columns="b").transform(path)) == 12


@pytest.mark.parametrize("label", ["Total", "average", "SD", "Max"])
def test_so_they_do_below_a_large_table(write, label):
    many = np.random.default_rng(0).uniform(0, 999, (100_000, 3)).round(1)
    assert cf.pca(write("name,a,b,c\n" + lines(many) + summary(label, many))).n == len(many)


def test_a_total_need_not_add_up_percentages(write):
    total = lines([[ROWS[:, 0].sum(), 51.7, ROWS[:, 2].sum()]], "Total")
    assert_array_equal(cf.read(write("name,a,pct,c\n" + lines(ROWS) + total)).to_numpy(), ROWS)


@pytest.mark.parametrize("label", ["SD", "Total", "Mean", "Max", "Total nitrogen", "N", "SE"])
def test_a_label_that_the_arithmetic_rules_out_is_a_name(write, label):
    last = lines([[120.5, 85.5, 1200.5]], label)
    assert cf.pca(write("name,a,b,c\n" + lines(ROWS) + last)).n == 13


@pytest.mark.parametrize("fractions", [["Total"], ["Total", "Dissolved"], ["a", "b", "c", "Total"]])
@pytest.mark.parametrize("repeats", [1, 4000])
def test_a_label_that_repeats_is_a_category(write, fractions, repeats):
    text = "".join(lines([row], fractions[i % len(fractions)]) for i, row in enumerate(ROWS))
    assert cf.pca(write("fraction,a,b,c\n" + text * repeats)).n == 12 * repeats


def test_sums_that_the_labels_or_the_series_explain_are_data(write):
    assert cf.pca(write("x,y\n100,50\n100,50\n200,100\n400,200\n800,400\n")).n == 5
    assert cf.pca(write("name,a,b,c\n" + lines([*ROWS, ROWS.sum(axis=0)]))).n == 13


@pytest.mark.parametrize(
    "text",
    [
        lines(ROWS) + lines([ROWS.sum(axis=0)], "Whole country"),
        lines(ROWS) + lines([ROWS.sum(axis=0)], ""),
        lines(ROWS[:6]) + lines([ROWS[:6].sum(axis=0)], "North") + lines(ROWS[6:]),
        lines(ROWS) + lines([ROWS[1:].sum(axis=0)], "Total"),
        lines(ROWS) + lines([ROWS[1:].mean(axis=0)], "Mean"),
        lines([[120.5, 85.5, 1200.5]], "Total") + lines(ROWS),
        lines(ROWS[:6]) + lines(ROWS[:1], "# 7") + lines(ROWS[6:]),
    ],
    ids=["unlike", "blank", "subtotal", "stale total", "stale mean", "first", "comment"],
)
def test_a_doubtful_row_is_refused_with_both_ways_round(write, text):
    assert ways_round(write("name,a,b,c\n" + text)) == [12, 13]


@pytest.mark.parametrize("repeats", [1, 4000])
@pytest.mark.parametrize("between", ["\nSTATION 2\n", "0:00:00\n"])
def test_lines_pick_a_block(write, repeats, between):
    path = write("name,a,b,c\n" + lines(ROWS) * repeats + between + lines(ROWS[:5]) * repeats)
    assert ways_round(path) == [12 * repeats, 17 * repeats]
    second = cf.read(path, lines=f"{12 * repeats + 2 + between.count(chr(10))}:", header=1)
    assert second.columns == ("a", "b", "c")
    assert_array_equal(second.to_numpy(), np.tile(ROWS[:5], (repeats, 1)))


def test_a_preamble_of_numbers_can_be_passed_over(write):
    assert ways_round(write("3\n4\n1,0\n0,1\n" + lines(ROWS, "0.5"))) == [12]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("TOA5,Plot4,CR300,1,OS.1,Hourly\nname,a,b,c\nTS,degC,%,Volts\n,Avg,Smp,Min\n", 2),
        ("name,a,b,c\nMeta,Gas,Gas,Gas\nNA,umol m^(-2) s^(-1),ppm,mol\n", 1),
        (",Gas,,Water\nname,a,b,c\n,mm,mm,kg\n", 2),
        ("# export\nname,a,b,c\n5s,12n,12n,8n\n", 2),
        ("#name,a,b,c\n#-,m/s,hPa,degC\n", 1),
        ("Operator,Kim,Room,North\nname,a,b,c\nstring,float,float,float\n", 2),
    ],
)
def test_the_names_win_in_a_header_of_several_lines(write, header, line):
    for options in {}, {"header": line}:
        table = cf.read(write(header + lines(ROWS)), **options)
        assert table.columns == ("a", "b", "c")
        assert_array_equal(table.to_numpy(), ROWS)


def test_groups_tell_repeated_names_apart(write):
    table = cf.read(write(",For,,Against\nArea,no.,%,no.\n" + lines(ROWS)))
    assert table.columns == ("For no.", "For %", "Against no.")


@pytest.mark.parametrize(
    "first",
    ["BM1,655800.278,258001.865,118.176", "BM1,656000,258000,120", ",655800.2,258001.8,118.1"],
)
def test_a_first_point_is_no_header(write, first):
    points = ROWS / 100 + [655700, 257900, 50]
    points[:, 2] = 117 + ROWS[:, 1] / 1000
    table = cf.read(write(f"{first}\n" + lines(points, "{}")))
    assert table.to_numpy().shape == (13, 3)


def test_a_number_in_groups_shows_how_to_read_others(write):
    table = cf.read(write("a\tb\n1,813.7\t3.1\n2,686\t2.5\n950.2\t4\n"))
    assert_array_equal(table.to_numpy()[:, 0], [1813.7, 2686, 950.2])


def test_the_rows_of_describe_are_left_out(tmp_path):
    table = pd.DataFrame(ROWS, columns=["a", "b", "c"], index=[f"S{i}" for i in range(12)])
    pd.concat([table, table.describe()]).to_csv(path := tmp_path / "a.csv", index_label="sample")
    assert_array_equal(cf.read(path).to_numpy(), ROWS)


def test_rows_about_the_columns_are_refused(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Part,a,b,c\nNominal,500,50,5000\nUpper tol,1,1,1\n" + lines(ROWS))
    assert set(ways_round(path)) == {12, 14}


def test_a_line_of_methods_does_not_name_the_columns(tmp_path):
    (path := tmp_path / "a.csv").write_text("Sample,Cu,Zn,Pb\nMethod,ICP,XRF,AAS\n" + lines(ROWS))
    assert cf.pca(path).columns == ("Cu", "Zn", "Pb")


def test_a_round_first_point_is_not_taken_for_names(tmp_path):
    path = tmp_path / "a.csv"
    np.savetxt(path, [[100, 200, 300], *(ROWS / 500 + 40)], "%g", ",")
    with pytest.raises(cf.ClosefitError, match="header=False"):
        cf.fit_plane(path)
    assert cf.fit_plane(cf.read(path, header=False)).n == 13


def test_lines_go_with_a_header_whose_line_is_not_given(write):
    table = cf.read(write("name,a,b,c\n" + lines(ROWS)), header=True, lines="1:6")
    assert (table.columns, len(table.to_numpy())) == (("a", "b", "c"), 5)


def test_a_short_title_is_no_line_of_groups(write):
    table = cf.read(write("Run 5,March,\nname,a,b,a\n" + lines(ROWS)))
    assert table.columns == ("a", "b", "a_2")
