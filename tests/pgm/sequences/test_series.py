import numpy as np
import pandas as pd
import pytest

from pellucid.errors import InvalidInputError
from pellucid.pgm.features import Feature
from pellucid.pgm.sequences.series import read_series
from pellucid.pgm.tables import read_table

NAN = np.nan


def read(text, **options):
    table = read_table(text.replace(" ", "\n").encode(), "series.csv")
    return read_series(table, [Feature("y", "normal")], **options)


@pytest.mark.parametrize(
    ("text", "values", "following"),
    [
        ("year,y 2001,1 2002,2 2004,4", [1, 2, NAN, 4], "2005"),
        ("year,y 2003,3 2002,2 2001,1", [1, 2, 3], "2004"),
        ("when,y 2024-01-31,1 2024-02-29,2 2024-04-30,4", [1, 2, NAN, 4], "2024-05"),
        ("when,y 2024-01-08,2 2024-01-01,1 2024-01-15,3", [1, 2, 3], "2024-01-22"),
        ("when,y 13/01/2024,2 12/01/2024,1", [1, 2], "2024-01-14"),
        (
            "at,y 2024-01-01T10:00:00+01:00,1 2024-01-01T10:00:00+00:00,2",
            [1, 2],
            "2024-01-01T11:00:00",
        ),
        ("at,y 2024-01-01T10:00,1 2024-01-01T11:00,2", [1, 2], "2024-01-01T12:00"),
    ],
)
def test_rows_are_put_in_time_order_with_gaps(text, values, following):
    series = read(text)
    np.testing.assert_array_equal(series.values[:, 0], values)
    assert str(series.layout.following(1)[0, 0]) == following


def test_another_measurement_is_not_taken_for_the_time():
    series = read("weight,y 9,1 4,2 1,3")
    assert series.layout.time == ""
    assert series.values[:, 0].tolist() == [1, 2, 3]


def test_a_blank_line_in_a_lone_column_is_a_gap():
    np.testing.assert_array_equal(read("y 1  3").values[:, 0], [1, NAN, 3])


@pytest.mark.parametrize(
    ("text", "values", "notes"),
    [
        ("x,y , 7,1 , 5,3 , ,", [1, NAN, 3], ["Empty rows are read as gaps: 1."]),
        ("year,y 2001,1 , 2002,3", [1, 3], []),
        ("when,y 2024-01-01,1 , 2024-01-02,3", [1, 3], []),
        ("sequence,y a,1 , b,3", [1, 3], []),
    ],
)
def test_an_empty_row_is_a_gap_only_where_nothing_else_tells_the_time(text, values, notes):
    series = read(text)
    np.testing.assert_array_equal(series.values[:, 0], values)
    assert series.layout.notes == notes


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_a_data_frame_and_its_parquet_file_keep_their_times_and_last_gap(zone):
    when = pd.date_range("2024-03-29", periods=5, freq="500ms", unit="ns", tz=zone).delete(2)
    frame, y = pd.DataFrame({"when": when, "y": [1, 2, 4, NAN]}), [Feature("y", "normal")]
    for data in (frame, read_table(frame.to_parquet())):
        np.testing.assert_array_equal(read_series(data, y).values[:, 0], [1, 2, NAN, 4, NAN])
    assert len(read_table(frame[["y"]].to_parquet())) == 4


def test_interleaved_sequences_are_gathered():
    series = read("who,t,y b,1,1 a,7,5 b,2,2 a,8,6 b,4,4", by="Who")
    assert (series.layout.ids, series.layout.lengths.tolist()) == (["b", "a"], [4, 2])
    np.testing.assert_array_equal(series.values[:, 0], [1, 2, NAN, 4, 5, 6])
    assert series.layout.place(5) == "step 2 of sequence a"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("day,y 2024-01-01,1 2024-01-01,2", {}, "several sequences"),
        ("day,y Monday,1 Tuesday,2", {"time": "day"}, "cannot be the time"),
        ("day,y 01/02/2024,1 01/03/2024,2", {}, "day first or the month first"),
        ("day,y 2024-01-01,1 ,2", {}, "Give every row a date"),
        ("year,y 2001,1 ,2 2003,3", {}, "line 3 is blank. Give every row a time"),
        ("sequence,y a,1 ,2", {}, "line 3 is blank"),
    ],
)
def test_an_unclear_order_is_refused(text, options, message):
    with pytest.raises(InvalidInputError, match=message):
        read(text, **options)
