import csv
import gzip
import io
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError
from pellucid.pgm.tables import (
    MISSING,
    UNKNOWN,
    Column,
    TableWriter,
    delimited,
    open_table,
    read_table,
)

CLEAN = "town,size,note\nKöln,1.5,None\nOslo,2,NA\nBern,,TRUE\n"


def cells(table):
    return {column.name: column.text() for column in table.columns}


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("None", ' "None"'),
        CLEAN.replace("NA\n", "NA,\n"),
        CLEAN.replace("note", "note,"),
        CLEAN.rstrip(),
        CLEAN + ",,\n,,\n  \n",
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", '\n"", ,\n\n'),
        CLEAN + "town,size,note\n",
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Towns\n" + CLEAN,
        "Towns,,\n,,\n" + CLEAN,
        "Towns, by size\n\n" + CLEAN,
        "# a, comment\n" + CLEAN,
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_files_as_people_save_them(data):
    table = read_table(data if isinstance(data, bytes) else data.encode())
    assert table.names == ("town", "size", "note")
    assert table["Town"].text() == ["Köln", "Oslo", "Bern"]
    assert table["note"].text() == ["None", "NA", "TRUE"]
    np.testing.assert_array_equal(table["size"].numbers(), [1.5, 2, np.nan])


def test_a_ragged_row_gets_its_own_error_and_the_rest_go_on():
    data = b"a,b\n1,2\n\n3\n,\n4,5,6\n?,\n7,8\n"
    [batch] = open_table(data)
    assert cells(batch) == {"a": ["1", "", "", "?", "7"], "b": ["2", "", "", "", "8"]}
    assert batch.lines.tolist() == [2, 4, 6, 7, 8]
    assert list(batch.errors) == [1, 2]
    with pytest.raises(InvalidInputError, match="Line 4 has 1 cell"):
        read_table(data)


def test_another_separator_within_a_cell_of_several_lines_is_text():
    assert cells(read_table(b'a,b\n1,"x;y\nx;z\nw;v"\n')) == {"a": ["1"], "b": ["x;y\nx;z\nw;v"]}


def test_in_one_column_a_blank_line_is_a_gap_and_a_comma_is_decimal():
    numbers = read_table(b"River flow\n\nlevel\n1,5\n\n2,25\n3\n\n")["level"].numbers()
    np.testing.assert_array_equal(numbers, [1.5, np.nan, 2.25, 3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "no rows"),
        (b"a,a\n1,2\n", "More than one column"),
        (b"a,,c\n1,2,3\n", "Column 2 .* no name"),
        (b"1.5,2\n3,4\n", "no header"),
        (b'a,b\n1,"2\n3,4\n', "quote is never closed"),
        (b"a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like totals"),
        (b"a,\nx,y\nx,z\n", "Column 2 .* no name"),
        (b"a,b\n1,2,3,4,5\n", "Line 2 has 5"),
        (b"PK\x03\x04...", "workbook"),
        (b"\x89PNG\r\n\0\0\0", "not a text table"),
        (b"PAR1\x15\x00 cut short", "cannot be read as Parquet"),
    ],
)
def test_unreadable_tables_say_why(data, message):
    with pytest.raises(PellucidError, match=message):
        read_table(data)


def test_a_declared_state_beats_a_marker_and_case_is_forgiven_where_unambiguous():
    column = Column.of("c", ["NA", "?", "", " yes", "YES", "ab", "Ab", "1.0", "None"])
    codes = column.encode(["NA", "Yes", "AB", "Ab", "1"])
    assert codes.tolist() == [0, MISSING, MISSING, 1, 1, UNKNOWN, 3, 4, UNKNOWN]


def test_categories_are_in_natural_order():
    states, codes = Column.of("c", ["s10", "10", "s2", "?", "-3", "9", "None"]).categories()
    assert states == ("-3", "9", "10", "None", "s2", "s10")
    assert codes.tolist() == [5, 2, 4, MISSING, 0, 1, 3]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,5", "3,333"], [1.5, 3.333]),
        (["1,234.5", "1,200"], [1234.5, 1200]),
        (["1.234,5", "1.200"], [1234.5, 1200]),
        (["1\u00a0200", "\u22123"], [1200, -3]),
        (["1,120", "963"], "row 1: '1,120' could have a decimal mark or a thousands"),
        (["1.5", "2.5", "2,5"], "row 3: '2,5' is not a number"),
        (["1", "1_0"], "row 2: '1_0' is not a number"),
        (["1", "inf"], "row 2: 'inf' is not a finite number"),
    ],
)
def test_numbers_are_read_or_refused_but_never_guessed(texts, expected):
    if isinstance(expected, str):
        with pytest.raises(InvalidInputError, match=expected):
            Column.of("c", texts).numbers()
    else:
        assert Column.of("c", texts).numbers().tolist() == expected


def test_a_point_before_three_digits_is_ambiguous_between_semicolons():
    with pytest.raises(InvalidInputError, match=r"line 2: '1\.120' could have"):
        read_table(b"year;flow\n1871;1.120\n1872;963\n")["flow"].numbers()


def test_parquet_cells_become_text():
    file = io.BytesIO()
    columns = {
        "n": [1, None],
        "x": [0.1, 2.0],
        "b": [True, False],
        "s": ["NA", None],
        "e": [None] * 2,
    }
    pyarrow.parquet.write_table(pa.table(columns), file)
    assert cells(read_table(file.getvalue())) == {
        "n": ["1", ""],
        "x": ["0.1", "2"],
        "b": ["true", "false"],
        "s": ["NA", ""],
        "e": ["", ""],
    }


CELL = st.text("ab1 ,;\"'\n=-é", max_size=5).map(str.strip)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet"])
@settings(max_examples=60)
@given(rows=st.lists(st.tuples(CELL, CELL, CELL).filter(any), min_size=1, max_size=30))
def test_what_is_written_is_read_back_across_blocks(name, rows):
    file, names = io.BytesIO(), ["=a", "b", "c"]
    with TableWriter(file, names, name) as writer:
        writer.write(list(zip(*rows, strict=True)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "MAX_ROW_BYTES", 64)
        reader = open_table(file.getvalue())
        again = [row for batch in reader for row in zip(*cells(batch).values(), strict=True)]
    assert (list(reader.names), again) == (names, rows)


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    file = io.BytesIO()
    with TableWriter(file, ["@a", "b"]) as writer:
        writer.write([["=1+1", "-2", "-"], np.array([-0.5, np.nan, 1e-9])])
    rows = list(csv.reader(io.StringIO(file.getvalue().decode())))
    assert rows == [["'@a", "b"], ["'=1+1", "-0.5"], ["-2", ""], ["-", "1e-9"]]


def test_a_long_file_streams_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 2**16)
    path = tmp_path / "long.csv"
    path.write_text("size,note\n" + 'large,5" nail\n' * 500_000)
    tracemalloc.start()
    reader = open_table(path)
    seen = [(len(batch), reader.fraction) for batch in reader]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    lengths, fractions = zip(*seen, strict=True)
    assert sum(lengths) == 500_000
    assert list(fractions) == sorted(fractions)
    assert fractions[0] < 0.1
    assert peak < path.stat().st_size / 4


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(b"a,b\n" + b"1,2\n" * 4_000_000),
        b"a,b\n" + b"x" * 5_000_000,
        b",".join(b"c%d" % index for index in range(60_000)),
    ],
    ids=["gzip", "long row", "wide"],
)
def test_bombs_are_refused(data):
    with pytest.raises(LimitExceededError):
        read_table(data)


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*(bytes([c]) for c in b',;\t" \n\n\r1a#\0\xff\x1a\x1f'), b"sep="]))
)
def test_any_bytes_give_a_table_or_a_clear_error(pieces):
    try:
        table = read_table(b"".join(pieces))
    except PellucidError:
        return
    assert all(len(column.text()) == len(table) for column in table.columns)
