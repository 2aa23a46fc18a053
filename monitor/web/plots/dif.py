"""Sykes and Fitzpatrick's plot of the IRT t against the Mantel-Haenszel alpha."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FormatStrFormatter, MaxNLocator, NullLocator

from monitor.model.arrays import Floats
from monitor.store.views import Row
from monitor.web.formats import plural
from monitor.web.plots.canvas import BLUE, GREY, INK, RED, Plot, column, draw

_NARROW, _WIDE = (350, 340), (690, 440)
_LABELS = 12
_LABEL_LENGTH = 16
_GRAIN = 150  # points closer than this part of an axis are drawn once


def dif_plot(comparison: Row, results: Sequence[Row]) -> Plot:
    title = "IRT t against Mantel-Haenszel alpha"
    shown = [row for row in results if row["alpha"] and row["t"] is not None]
    if not shown:
        return Plot(title, "No item has a result from both methods.")
    flagged = sorted((row for row in shown if row["flagged"]), key=lambda row: -abs(row["t"]))
    others = [row for row in shown if not row["flagged"]]

    def paint(axes: Axes) -> None:
        _frame(axes, shown, comparison)
        axes.plot(*_thinned(others), "o", color=BLUE, alpha=0.5, markeredgewidth=0, label="Not flagged")
        axes.plot(*_thinned(flagged), "D", color=RED, markeredgecolor="white", markersize=7, label="Flagged")
        _cutscores(axes, comparison)
        _name_points(axes, flagged[:_LABELS])

    left_out = len(results) - len(shown)
    return Plot(
        title,
        f"Each point is an item. Up and to the right is harder for {comparison['focal']}; down and to the "
        f"left, for {comparison['reference']}. Alpha is on a log scale."
        + (f" Not drawn: {plural(left_out, 'item')} without a finite alpha or t." if left_out else ""),
        f"t against alpha for {plural(len(shown), 'item')}, {len(flagged)} of them flagged",
        draw(paint, size=_NARROW),
        draw(paint, size=_WIDE),
    )


def _frame(axes: Axes, shown: Sequence[Row], comparison: Row) -> None:
    cuts = [cut for side in ("against_focal", "against_reference") if (cut := comparison[side])]
    log_alpha = np.append(np.log(column([*shown, *cuts], "alpha")), (-0.45, 0.45))
    t = np.append(column([*shown, *cuts], "t"), (-3, 3))
    low, high = np.exp(_padded(log_alpha))
    axes.set(xscale="log", xlim=(low, high), ylim=_padded(t), xlabel="Mantel-Haenszel alpha")
    axes.set_ylabel("t", rotation=0, labelpad=2)
    if high / low < 12:
        ticks = [0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10]
    else:
        ticks = (
            [0.02, 0.05, 0.2, 0.5, 1, 2, 5, 20, 50] if high / low < 300 else [10.0**n for n in range(-4, 5)]
        )
    axes.xaxis.set_major_locator(FixedLocator([tick for tick in ticks if low <= tick <= high]))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")


def _padded(values: Floats) -> tuple[float, float]:
    pad = 0.1 * np.ptp(values)
    return values.min() - pad, values.max() + pad


def _thinned(rows: Sequence[Row]) -> tuple[Floats, Floats]:
    points = np.column_stack([np.log(column(rows, "alpha")), column(rows, "t")])
    if len(rows) > 1_000:
        cells = np.round(points / (np.ptp(points, axis=0) + 1e-9) * _GRAIN)
        points = points[np.unique(cells @ (1, 4 * _GRAIN), return_index=True)[1]]
    return np.exp(points[:, 0]), points[:, 1]


def _cutscores(axes: Axes, comparison: Row) -> None:
    """The published quadrants cross the whole plot. Their mirror image is drawn only as its corner."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    focal, reference = comparison["against_focal"], comparison["against_reference"]
    if focal:
        alpha, t = focal["alpha"], focal["t"]
        axes.axvline(alpha, color=INK, linewidth=1, linestyle=(0, (5, 3)), label="Cutscores")
        axes.axhline(t, color=INK, linewidth=1, linestyle=(0, (5, 3)))
        axes.fill_between([alpha, right], t, top, color=RED, alpha=0.08, linewidth=0)
        for quadrant, (x, y) in enumerate([(1, 1), (1, 0), (0, 0), (0, 1)], start=1):
            axes.annotate(
                f"Q{quadrant}",
                (abs(x - 0.015), abs(y - 0.015)),
                xycoords="axes fraction",
                ha=("left", "right")[x],
                va=("bottom", "top")[y],
                color=GREY,
                weight="bold",
            )
    if reference:
        alpha, t = reference["alpha"], reference["t"]
        label = None if focal else "Cutscores"
        axes.plot([left, alpha, alpha], [t, t, bottom], color=INK, lw=1, ls=(0, (1.5, 2)), label=label)
        axes.fill_between([left, alpha], bottom, t, color=RED, alpha=0.08, linewidth=0)


def _name_points(axes: Axes, rows: Sequence[Row]) -> None:
    """Name the points in order, on the side that faces the middle, but for names that would collide."""
    taken: list[Floats] = []
    for row in rows:
        name = "".join(filter(str.isprintable, row["item_id"]))
        name = name if len(name) <= _LABEL_LENGTH else "\N{HORIZONTAL ELLIPSIS}" + name[1 - _LABEL_LENGTH :]
        place = axes.transData.transform((row["alpha"], row["t"])) * 72 / axes.figure.dpi
        if all((np.abs(place - other) > (7 * len(name) + 10, 12)).any() for other in taken):
            taken.append(place)
            side, align = (-7, "right") if row["alpha"] > 1 else (7, "left")
            point = row["alpha"], row["t"]
            axes.annotate(name, point, (side, 0), textcoords="offset points", ha=align, va="center", size=11)
