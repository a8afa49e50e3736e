"""Columns of dates. The standard library gives the expected seconds."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphpad as gp

from helpers import assert_same

DAYS = [datetime(2020, 5, 3, tzinfo=UTC), datetime(1950, 12, 25, tzinfo=UTC)]
TIMES = [datetime(2020, 5, 3, 15, 4, tzinfo=UTC), datetime(2050, 12, 25, 0, 30, tzinfo=UTC)]


def seconds(times):
    return np.int64([time.timestamp() for time in times])


@pytest.fixture(params=["file", "frame"])
def read(request, read_text):
    def read(cells, **options):
        nodes = pd.DataFrame({"id": range(len(cells)), "t": cells})
        if request.param == "file":
            return read_text(nodes.to_csv(index=False), **options)[0].nodes["t"]
        return gp.io.read_tables(nodes, **options)[0].nodes["t"]

    return read


@pytest.mark.parametrize(
    ("form", "times"),
    [
        *((form, DAYS) for form in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")),
        *((form, DAYS) for form in ("%d %b %Y", "%B %d, %Y")),
        *((form, TIMES) for form in ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p")),
        *((form, TIMES) for form in ("%Y-%m-%d %H:%M:%S UTC", "%d/%m/%Y %H:%M:%S")),
    ],
)
def test_dates_as_people_write_them(read, form, times):
    assert_same(read([time.strftime(form) for time in times]), seconds(times))


def test_zones_fractions_and_gaps(read):
    assert_same(read(["1970-01-01T02:00:00+02:00", "1970-01-01 00:01"]), np.int64([0, 60]))
    assert_same(read(["1969-12-31 23:59:59.75", "2020-05-03"]), np.float64([-0.25, 1588464000]))
    assert_same(read(["\\N", "", "1970-01-02", None]), np.float64([np.nan, np.nan, 86400, np.nan]))
    assert_same(read(["0001-01-01", "9999-12-31"]), np.int64([-62135596800, 253402214400]))


def test_the_order_of_day_and_month_is_not_guessed(read):
    cells = ["01/01/1970", "01/02/1970"]
    with pytest.raises(ValueError, match="'01/02/1970' may have its day.*date_format=.*%d/%m/%Y"):
        read(cells)
    assert_same(read(cells, date_format="%m/%d/%Y"), np.int64([0, 86400]))
    assert_same(read(cells, date_format={"t": "%d/%m/%Y"}), np.int64([0, 31 * 86400]))
    assert_same(read(cells[:1]), np.int64([0]))
    assert_same(read([19700102], date_format={"nodes.t": "%Y%m%d"}), np.int64([86400]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2020", "01/13/2020"], "(line 3|row 2).*'01/13/2020' is no date"),
        (["2020-01-05", "2020-02-30"], "(line 3|row 2).*is no date"),
        (["2020-01-05", "now"], "'now' is no date"),
        (["2020-01-05", "2020"], "'2020' is no date"),
        (["1/2/65", "13/2/65"], "not .*number.*date_format"),
        (["06:00:00", "09:00:00"], "not .*number.*ignore"),
        (["May", "June"], "not .*number.*classes"),
    ],
)
def test_what_is_no_date(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series(TIMES).dt.tz_convert("Asia/Tokyo"), seconds(TIMES)),
        (pd.Series(TIMES).dt.tz_localize(None).dt.as_unit("ns"), seconds(TIMES)),
        (pd.Series(TIMES).astype("category"), seconds(TIMES)),
        (pd.Series(TIMES).astype("timestamp[ms, tz=Asia/Tokyo][pyarrow]"), seconds(TIMES)),
        (pd.Series([day.date() for day in DAYS]), seconds(DAYS)),
        (pd.Series([None, date(1970, 1, 2)]), np.float64([np.nan, 86400])),
        (pd.Series([pd.Timestamp(1.5, unit="s"), pd.NaT]), np.float64([1.5, np.nan])),
    ],
)
def test_typed_dates(tmp_path, column, expected):
    nodes = pd.DataFrame({"id": [0, 1], "t": column})
    nodes.to_parquet(tmp_path / "n.parquet")
    for table in (nodes, pa.Table.from_pandas(nodes), tmp_path / "n.parquet"):
        assert_same(gp.io.read_tables(table)[0].nodes["t"], expected)
    assert len(set(gp.io.read_tables(nodes, classes="t")[0].nodes["t"])) == 2


def test_sparks_times_do_not_wrap_around(tmp_path):
    table = pa.table({"id": [1], "t": pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))})
    pq.write_table(table, tmp_path / "n.parquet", use_deprecated_int96_timestamps=True)
    assert_same(gp.io.read_tables(tmp_path / "n.parquet")[0].nodes["t"], np.int64([253402214400]))
