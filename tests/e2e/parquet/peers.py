"""What DuckDB and pyarrow make of Parquet files, and files that they make.

write            makes a file of each of their ways of writing, in the working folder
same A B [A B…]  fails unless both find the same types and rows in each two files, whatever their order
show FILE        prints what each finds in it
text CSV FILE    fails unless both find the cells of CSV in FILE, and its row groups' statistics are true
indexed FILE     makes one that has its index as pandas keeps a range
sql STATEMENT    runs it in DuckDB, and prints its rows
"""

import csv
import datetime as dt
import json
import sys
import uuid
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

DUCKDB = duckdb.connect(config={"autoinstall_known_extensions": False})
DUCKDB.execute("SET TimeZone = 'UTC'")

NAN = float("nan")
INF = float("inf")
NOON = dt.datetime.fromisoformat("2024-03-05 12:00:00.123456")
POINT = pa.struct([("x", pa.decimal128(30, 10)), ("at", pa.timestamp("us", "UTC")), ("raw", pa.binary())])
COLUMNS = {
    "id": (pa.int32(), [1, 2, 3, 4]),
    "flag": (pa.bool_(), [True, False, None, True]),
    "tiny": (pa.int8(), [-128, 127, None, 0]),
    "small": (pa.uint16(), [0, 65535, None, 7]),
    "big": (pa.int64(), [-(2**63), 2**63 - 1, None, 0]),
    "huge": (pa.uint64(), [0, 2**64 - 1, None, 2**63]),
    "half": (pa.float16(), [0.1, 65504.0, None, NAN]),
    "single": (pa.float32(), [0.1, 3.4028235e38, None, -INF]),
    "double": (pa.float64(), [5e-324, 0.1 + 0.2, -0.0, NAN]),
    "money": (pa.decimal128(9, 2), [Decimal("-0.05"), Decimal("9999999.99"), None, Decimal(0)]),
    "wide": (pa.decimal256(60, 20), [Decimal("-" + "9" * 40 + ".5"), Decimal("1e-20"), None, Decimal(1)]),
    "day": (pa.date32(), [dt.date.min, dt.date.max, None, dt.date(1969, 12, 31)]),
    "clock": (pa.time32("ms"), [0, 86_399_999, None, 1]),
    "fine_clock": (pa.time64("ns"), [0, 86_399_999_999_999, None, 1]),
    "local": (pa.timestamp("us"), [NOON, -1, None, 253_402_300_799_999_999]),
    "nanos": (pa.timestamp("ns"), [-(2**63) + 2, 2**63 - 2, None, -1]),
    "instant": (pa.timestamp("ms", "Asia/Shanghai"), [0, -1, None, 1_709_640_000_123]),
    "span": (pa.duration("s"), [1, -1, None, 0]),
    "text": (pa.string(), ['5" disk,\n\\', "", None, "王芳\0😀"]),
    "long_text": (pa.large_string(), ["a", "0x41", None, " b "]),
    "kind": (pa.dictionary(pa.int32(), pa.string()), ["a", "b", None, "a"]),
    "raw": (pa.binary(), [b"\xff\x00", b"", None, b"0x"]),
    "code": (pa.binary(3), [b"abc", b"\0\0\0", None, b"\xff\xfe\xfd"]),
    "uuid": (pa.uuid(), [uuid.UUID(int=1).bytes, uuid.UUID(int=2**128 - 1).bytes, None, bytes(16)]),
    "pair": (pa.list_(pa.duration("ms"), 2), [[1, None], [-(2**63), 2**63 - 1], [0, 0], [0, 0]]),
    "nothing": (pa.null(), [None] * 4),
    "tags": (pa.list_(pa.string()), [["a", None, '"'], [], None, ["b"]]),
    "grid": (pa.list_(pa.list_(pa.float64())), [[[1.5, INF], None, []], [], None, [[NAN]]]),
    "point": (POINT, [{"x": Decimal("12345678901234567890.0123456789"), "at": NOON, "raw": b"\1"}, {}, None, {}]),
    "counts": (pa.map_(pa.int32(), pa.list_(POINT)), [[(2, [{}, None]), (1, None)], [], None, [(0, [])]]),
}
DUCKS = """
SELECT * FROM (VALUES
  (1, INTERVAL '14 months 3 days 4.005 seconds', [INTERVAL '1 month'], 'infinity'::TIMESTAMP, '-infinity'::DATE,
   '24:00:00'::TIME, '10:00:00+00'::TIMETZ, '{"a": [1, 2.50]}'::JSON, 'a'::ENUM('a', 'b'), MAP {'k': {'n': 1.5::DECIMAL(4,1)}},
   '2024-03-05 12:00:00+08'::TIMESTAMPTZ, '00000000-0000-0000-0000-000000000001'::UUID, 1234567890.12::DECIMAL(18,2)),
  (2, NULL, NULL, '12000-01-01'::TIMESTAMP, '0044-03-15 (BC)'::DATE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) AS t(id, wait, waits, never, ancient, midnight, zoned, document, letter, lookup, instant, key, price)
"""


def write():
    table = pa.table({name: pa.array(values, kind) for name, (kind, values) in COLUMNS.items()})
    table = table.cast(table.schema.set(0, pa.field("id", pa.int32(), nullable=False)))
    for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]:
        pq.write_table(table, f"arrow-{codec}.parquet", compression=codec)
    pq.write_table(table, "arrow-pages-v2.parquet", data_page_version="2.0", row_group_size=3, write_page_checksum=True)
    deltas = {"id": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "raw": "DELTA_LENGTH_BYTE_ARRAY"}
    deltas["double"] = "BYTE_STREAM_SPLIT"
    plain = {"use_dictionary": False, "compression": "none", "store_schema": False}
    pq.write_table(table, "arrow-deltas.parquet", column_encoding=deltas, **plain)
    few = table.select(["id", "text", "raw", "tags", "money"])
    pq.write_table(few, "small-dictionary.parquet", compression="snappy", store_schema=False)
    del deltas["double"]
    pq.write_table(few, "small-deltas.parquet", column_encoding=deltas, **plain)
    far = {"far": pa.array([253_402_300_799_999_999], pa.timestamp("us"))}
    fine = {"fine": pa.array([-1], pa.timestamp("ns"))}
    for name, times in {"far": far, "fine": fine, "both": far | fine}.items():
        pq.write_table(pa.table(times), f"int96-{name}.parquet", use_deprecated_int96_timestamps=True)
    drift = {
        "unit": [pa.array([5], pa.duration("s")), pa.array([5000, 1], pa.duration("ms"))],
        "length": [pa.array([[1, 2]], pa.list_(pa.int8(), 2)), pa.array([[3, 4], [1, 2, 3]], pa.list_(pa.int8()))],
        "bytes": [pa.array([b"A"]), pa.array([None, "0x41"])],
        "text": [pa.array(["A"]), pa.array([None, b"A"])],
        "kinds": [pa.array([f"{n}-{file}" for n in range(100)], pa.dictionary(pa.int8(), pa.string())) for file in "ab"],
    }
    for name, files in drift.items():
        for number, values in enumerate(files):
            pq.write_table(pa.table({name: values}), f"drift-{name}-{number}.parquet")
    pq.write_table(pa.table({"a": [1, 2], "A": ["x", "y"]}), "twins.parquet")
    for version in ["V1", "V2"]:
        DUCKDB.execute(f"COPY ({DUCKS}) TO 'duckdb-{version}.parquet' (PARQUET_VERSION {version})")


def by_pyarrow(path):
    table = pq.read_table(path).sort_by("id")
    # As text, NaN is equal to itself, and a time needs no calendar.
    columns = [column.combine_chunks().to_string(window=1000, container_window=1000) for column in table.columns]
    return [(field.name, str(field.type), field.nullable) for field in table.schema], columns


def types_in_duckdb(path):
    return [row[:2] for row in DUCKDB.execute("DESCRIBE FROM read_parquet(?)", [path]).fetchall()]


def by_duckdb(path):
    rows = DUCKDB.execute("SELECT COLUMNS(*)::TEXT FROM read_parquet(?) ORDER BY id", [path]).fetchall()
    return types_in_duckdb(path), rows


def same(*paths):
    for one, other in zip(paths[::2], paths[1::2], strict=True):
        for read in [by_pyarrow, by_duckdb]:
            for theirs, ours in zip(read(one), read(other), strict=True):
                for expected, found in zip(theirs, ours, strict=True):
                    assert expected == found, f"{read.__name__}: {one} has {expected}, and {other} has {found}"


def show(path):
    table = pq.read_table(path)
    for (name, kind), field, column in zip(types_in_duckdb(path), table.schema, table.columns, strict=True):
        query = f'SELECT list("{name}"::TEXT) FROM read_parquet(?)'
        ducks = DUCKDB.execute(query, [path]).fetchone()[0] or []
        required = "" if field.nullable else " not null"
        print(f"{name}: {kind} {'|'.join(map(str, ducks))}")
        print(f"{name}: {field.type}{required} {'|'.join(map(str, column.to_pylist()))}")


def text(csv_path, path):
    with open(csv_path, newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    rows = [tuple(None if cell == "NA" else cell for cell in row) for row in rows]
    assert DUCKDB.execute("FROM read_parquet(?)", [path]).fetchall() == rows
    file = pq.ParquetFile(path)
    assert list(zip(*(column.to_pylist() for column in file.read().columns), strict=True)) == rows
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        own, rows = rows[: group.num_rows], rows[group.num_rows :]
        for place, name in enumerate(names):
            found = group.column(place).statistics
            values = [row[place] for row in own if row[place] is not None]
            assert found.null_count == len(own) - len(values), name
            if values and all(len(value.encode()) <= 64 for value in values):
                assert (found.min, found.max) == (min(values), max(values)), name
            elif values:
                assert found.min <= min(values) and max(values) <= found.max and len(found.max.encode()) < 70, name
    print(*(name for place, name in enumerate(names) if file.metadata.row_group(0).column(place).has_dictionary_page))


def indexed(path):
    index = {"kind": "range", "name": "order_id", "start": 100, "stop": 101, "step": 1}
    metadata = {"pandas": json.dumps({"index_columns": [index]})}
    pq.write_table(pa.table({"amount": [1]}, metadata=metadata), path)


def sql(statement):
    for row in DUCKDB.execute(statement).fetchall():
        print("|".join(map(str, row)))


COMMANDS = {"write": write, "same": same, "show": show, "text": text, "indexed": indexed, "sql": sql}
COMMANDS[sys.argv[1]](*sys.argv[2:])
