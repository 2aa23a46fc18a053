"""A bank, batch by batch."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from monitor.store.rows import Row
from monitor.web.formats import number
from monitor.web.plots.canvas import BLUE, GREY, RED, Plot, batch_axis, column, draw, series

_ALERT_LINES = (
    ("Disclosed", ("disclosed",), RED, "solid"),
    ("Drift", ("drift_easier", "drift_harder"), BLUE, (0, (4, 1.5))),
    ("DIF", ("dif",), GREY, (0, (1.5, 1))),
)


def bank_plots(batches: Sequence[Row], fired: Sequence[Row]) -> list[Plot]:
    """`fired` counts alerts by batch and kind."""
    return [_alerts(batches, fired), _ability(batches), _size(batches)] if batches else []


def _alerts(batches: Sequence[Row], fired: Sequence[Row]) -> Plot:
    last = batches[-1]["batch"]

    def paint(axes: Axes) -> None:
        top = 4
        for label, kinds, color, dashes in _ALERT_LINES:
            rows = [row for row in fired if row["kind"] in kinds]
            totals = np.cumsum([0, *column(rows, "count"), 0])
            steps = [0, *column(rows, "batch"), last + 0.5]
            axes.step(steps, totals, where="post", color=color, linestyle=dashes, label=label)
            top = max(top, totals[-1])
        batch_axis(axes, batches[0]["batch"], last)
        axes.set_ylim(-0.03 * top, 1.08 * top)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))

    return Plot(
        "Alerts so far",
        "A running count, resolved ones included. A steep step means items that changed together.",
        "The running count of disclosure, drift and DIF alerts by batch",
        draw(paint),
    )


def _ability(batches: Sequence[Row]) -> Plot:
    batch, mean, sd = (column(batches, name) for name in ("batch", "ability_mean", "ability_sd"))

    def paint(axes: Axes) -> None:
        series(axes, batch, mean, color=BLUE, label="Mean")
        axes.fill_between(
            batch, mean - sd, mean + sd, color=BLUE, alpha=0.15, lw=0, label="One SD either side"
        )
        batch_axis(axes, batch[0], batch[-1])

    return Plot(
        "Candidates' ability",
        "On the bank's scale. The checks on items allow for each batch's own mean and spread.",
        f"Mean ability by batch, lately {number(batches[-1]['ability_mean'])}",
        draw(paint),
    )


def _size(batches: Sequence[Row]) -> Plot:
    batch = column(batches, "batch")
    length = column(batches, "responses") / np.maximum(column(batches, "attempts"), 1)
    failed = column(batches, "converged") == 0

    def paint(axes: Axes) -> None:
        series(axes, batch, length, color=BLUE, label="Responses per attempt")
        if failed.any():
            axes.plot(batch[failed], length[failed], "x", color=RED, markersize=7, label="Fit not converged")
        batch_axis(axes, batch[0], batch[-1])
        axes.set_ylim(0, 1.2 * max(length.max(), 1))

    return Plot(
        "Test length",
        "A sudden fall means a new test design, or rows that are not reaching the monitor.",
        f"Responses per attempt by batch, lately {number(length[-1], 1)}",
        draw(paint),
    )
