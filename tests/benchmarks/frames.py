"""Times one tool on `orders.csv` as a Polars frame of text: `frames.py TOOL`.

`frames.py TOOL to-parquet` also times reading the file and writing the rows.
It prints the seconds, the number of bad rows, and the sum of the good ids.
Each must give the good rows with their types, and the bad rows. Polars casts no text to a time or a boolean, so the
peers parse those two first, and are told of the values that this has made null.
"""

import functools
import statistics
import sys
import timeit

import polars as pl

CALLS = 7

PARSED = {
    "ordered_at": pl.col("ordered_at").str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False),
    "paid": pl.col("paid").replace_strict({"true": True, "false": False}, default=None),
}


def with_dirtygate():
    import dirtygate

    gate = dirtygate.Gate("job.toml")
    return gate.split


def with_dataframely():
    import dataframely as dy

    class Orders(dy.Schema):
        order_id = dy.Int64(nullable=True)
        customer = dy.String(nullable=True)
        email = dy.String(nullable=True)
        quantity = dy.Int32(nullable=True)
        amount = dy.Decimal(10, 2, nullable=True)
        ordered_at = dy.Datetime(nullable=False)
        paid = dy.Bool(nullable=False)
        note = dy.String(nullable=True)

    def split(frame):
        good, failure = Orders.filter(frame.with_columns(**PARSED), cast=True)
        return good, failure.invalid()

    return split


def with_pandera():
    import pandera.polars as pa

    types = {
        "order_id": pl.Int64,
        "quantity": pl.Int32,
        "amount": pl.Decimal(10, 2),
        "ordered_at": pl.Datetime("us"),
        "paid": pl.Boolean,
    }
    schema = pa.DataFrameSchema({name: pa.Column(dtype) for name, dtype in types.items()}, coerce=True)

    def split(frame):
        parsed = frame.with_columns(**PARSED)
        try:
            return schema.validate(parsed, lazy=True), frame.clear()
        except pa.errors.SchemaErrors as errors:
            bad_rows = errors.failure_cases["index"].drop_nulls()
        # It leaves a column that has one bad value as text, also with `drop_invalid_rows`.
        is_bad = pl.repeat(False, len(frame), eager=True).scatter(bad_rows, True)
        return parsed.filter(~is_bad).cast(types), frame.filter(is_bad)

    return split


def from_csv_to_parquet(split):
    good, bad = split(pl.read_csv("orders.csv", infer_schema=False))
    good.write_parquet("polars-clean.parquet", compression="snappy")
    bad.write_csv("polars-dirty.csv")
    return good, bad


def main(tool, whole_job=None):
    split = {"dirtygate": with_dirtygate, "dataframely": with_dataframely, "pandera": with_pandera}[tool]()
    if whole_job:
        call, calls = functools.partial(from_csv_to_parquet, split), 1
    else:
        call, calls = functools.partial(split, pl.read_csv("orders.csv", infer_schema=False)), CALLS
    good, bad = call()
    seconds = statistics.median(timeit.repeat(call, number=1, repeat=calls))
    assert good.schema["amount"] == pl.Decimal(10, 2)
    print(seconds, len(bad), good["order_id"].sum())


main(*sys.argv[1:])
