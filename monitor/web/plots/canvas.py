"""What every plot shares: the style, the lock and the way out to a page."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from monitor.model.arrays import Floats
from monitor.store.rows import Row

# Blue and vermilion are from Okabe and Ito's palette. Series also differ in dash or marker.
BLUE, RED, INK, GREY, GRID = "#0072b2", "#d55e00", "#1b2430", "#66707e", "#e8ebef"

SMALL = (350, 230)
_MARGINS = (45, 10, 29, 43)  # left, right, top and bottom, in pixels

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser sets the text
    "svg.hashsalt": "catmon",  # the same data give the same bytes
    "text.parse_math": False,  # an id may hold "$"
    "font.sans-serif": ["Inter", "Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans", "sans-serif"],
    "font.size": 12.5,
    "text.color": INK,
    "axes.edgecolor": "#aab2bd",
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "grid.linewidth": 1,
    "xtick.color": "#aab2bd",
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "ytick.left": False,
    "ytick.major.pad": 1,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.1,
}

# Matplotlib's settings and font cache are global, so one thread draws at a time.
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Plot:
    """A titled image. Without one, `caption` says why there is nothing to draw."""

    title: str
    caption: str
    alt: str = ""
    image: str | None = None  # a data URL
    wide_image: str | None = None  # for a screen with room for it


def draw(paint: Callable[[Axes], object], *, size: tuple[int, int] = SMALL) -> str:
    """Paint a fresh pair of axes, and put the key to whatever has a label above them."""
    (width, height), (left, right, top, bottom) = size, _MARGINS
    svg = io.BytesIO()
    with _LOCK, matplotlib.rc_context(_STYLE):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has other fonts
        figure = Figure(figsize=(width / 72, height / 72), dpi=72)
        figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)
        axes = figure.add_subplot()
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        paint(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="upper left", bbox_to_anchor=(0.005, 0.99), ncols=4)
        figure.savefig(svg, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def column(rows: Sequence[Row], name: str) -> Floats:
    """Null becomes NaN."""
    return np.array([row[name] for row in rows], dtype=float)


def batch_axis(axes: Axes, first: float, last: float) -> None:
    pad = max(0.015 * (last - first), 0.5)
    axes.set_xlim(first - pad, last + pad)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.set_xlabel("Batch")


def series(axes: Axes, x: Floats, y: Floats, **style: Any) -> None:
    """A line through the points that exist: dotted with them when they are few, finer when they are many."""
    known = np.isfinite(y)
    points = np.count_nonzero(known)
    defaults: dict[str, Any] = {
        "marker": "o" if points <= 12 else "",
        "markersize": 4,
        "linewidth": 1.8 if points < 150 else 1,
    }
    axes.plot(x[known], y[known], **(defaults | style))


def limit_line(axes: Axes, level: float, label: str) -> None:
    axes.axhline(level, color=INK, linewidth=1, linestyle=(0, (5, 3)), label=label)
