"""Delivery databases and configurations for the tests of commands."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.simulation.rows import response_frame

START = 1_700_000_000


def delivered(programme, batches, rng):
    """Long rows in which three attempts finish each minute."""
    frames = []
    for number in range(batches):
        batch = programme.batch(number + 1, rng).batch
        minutes = (number * len(batch) + np.arange(len(batch))) // 3
        frames.append(response_frame(replace(batch, finished_at=START + 60 * minutes)))
    return pl.concat(frames)


def fill(url, *statements, **tables):
    """Run the statements, then add each table's rows: tuples, or a frame."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        for name, rows in tables.items():
            values = rows.rows() if isinstance(rows, pl.DataFrame) else rows
            connection.exec_driver_sql(
                f"INSERT INTO {name} VALUES ({', '.join([mark] * len(values[0]))})", values
            )


def sqlite_source(path, frame, *, indexed=True):
    columns = ", ".join(f'"{name}"' for name in frame.columns)
    index = ["CREATE INDEX by_time ON responses (finished_at)"] if indexed else []
    fill(f"sqlite:///{path}", f"CREATE TABLE responses ({columns})", *index, responses=frame)


def configure(folder, **bank):
    """JSON is YAML too."""
    bank = {"name": "main", "items": "items.csv", "source": {"url": "sqlite:///delivery.db"}} | bank
    (folder / "config.yaml").write_text(json.dumps({"banks": [bank]}))
    return folder / "config.yaml"
