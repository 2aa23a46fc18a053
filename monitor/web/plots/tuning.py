"""False alarms against delay, for `catmon tune`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from monitor.simulation.tuning import Choice

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))


def save_tuning_plot(path: Path, scored: Sequence[Choice], chosen: Sequence[Choice]) -> None:
    """A panel for each kind of alert, a colour for each batch size and a line for each k."""
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    sizes, ks = sorted({c.batch_size for c in scored}), sorted({c.k for c in scored if c.k})
    for axes, pick in zip(figure.subplots(1, 2, sharey=True), chosen, strict=True):
        mine = [c for c in scored if c.alert == pick.alert]
        for (size, k), group in groupby(mine, lambda c: (c.batch_size, c.k)):
            line, (dash, marker) = list(group), _STYLES[ks.index(k) % len(_STYLES) if k else 0]
            axes.plot(
                [c.false_alarms for c in line],
                [c.delay_attempts for c in line],
                color=_COLOURS[sizes.index(size) % len(_COLOURS)],
                linestyle=dash,
                marker=marker,
                markersize=4,
                label=f"N = {size:,}" + (f", k = {k:g}" if k else ""),
            )
        at = (pick.false_alarms, pick.delay_attempts)
        axes.plot(*at, "o", markersize=13, fillstyle="none", color="black", label="suggested")
        axes.set_xscale("symlog", linthresh=0.002)
        axes.set_xticks([0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2])
        axes.set_xlim(-0.0002, 1.2 * max(0.02, *(c.false_alarms for c in mine)))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.set_title(f"{pick.alert}: each point is one {'h' if pick.k else 'probability'}")
        axes.set_xlabel("Clean items flagged")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8ebef")
        axes.legend(frameon=False, fontsize="small", ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.15))
    figure.axes[0].set_ylabel("Attempts from leak to alert")
    figure.savefig(path, dpi=130)
