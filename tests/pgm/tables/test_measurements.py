import numpy as np
import pytest

from pellucid.errors import InvalidInputError
from pellucid.pgm.tables import delimited, read_table
from pellucid.pgm.tables.measurements import Measurements

ROWS = 5000


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 40_000)


def cells_with(*odd):
    cells = [f"{x:.4f}" for x in np.random.default_rng(0).normal(size=ROWS)]
    for place, cell in enumerate(odd):
        cells[300 + 700 * place] = cell
    return cells


def column_of(cells, end=""):
    rows = "".join(f"{cell},r{row % 3}\n" for row, cell in enumerate(cells))
    return read_table(f"x,tag\n{rows}{end}".encode(), "t.csv")["x"]


def test_many_numbers_keep_their_values_texts_and_gaps():
    cells = cells_with("", "NA", "?", "+5", "1E3", "NaN", "007")
    column = column_of(cells)
    assert isinstance(column.labels, Measurements)
    assert sorted(column.labels) == sorted(set(cells))
    assert column.text() == cells
    expected = [np.nan if cell in ("", "NA", "?") else float(cell) for cell in cells]
    np.testing.assert_array_equal(column.numbers(), expected)
    assert np.isnan(column.numbers(["NA", "?", "nan", "007"])).sum() == 5
    assert [text in column.labels for text in ("", "+5", "5", "x")] == [True, True, False, False]


def test_untidy_numbers_read_like_tidy_ones():
    tidy = column_of(cells_with("1200.5", "3")).numbers()
    np.testing.assert_array_equal(column_of(cells_with('"1,200.5"', " 3 ")).numbers(), tidy)
    np.testing.assert_array_equal(column_of(cells_with("1200.5", "3"), ",\n,\n").numbers(), tidy)


@pytest.mark.parametrize("cell", ["inf", "1e999", "-nan", "nan(1)", "1_0", "twelve"])
def test_a_bad_number_among_many_is_named(cell):
    with pytest.raises(InvalidInputError, match="line 302"):
        column_of(cells_with(cell)).numbers()
