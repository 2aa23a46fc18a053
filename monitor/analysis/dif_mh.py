"""Mantel-Haenszel for every focal group of a column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.analysis.dif_groups import Groups
from monitor.config.dif import DifMethod
from monitor.model.arrays import Bools, Ints
from monitor.model.responses import Responses
from monitor.stats.mantel_haenszel import MantelHaenszel, mantel_haenszel
from monitor.stats.purification import Ending, purify
from monitor.stats.score_groups import merge, score_groups
from monitor.stats.strata import Strata, tabulate

_CELLS = 2**24  # of counts at a time, so that many groups on a large bank need no more memory than a few


@dataclass(frozen=True, eq=False)
class Matching:
    """How attempts are matched: `strata` takes the items to match on, at first those of `anchor`."""

    name: str
    anchor: Bools
    strata: Callable[[Bools], Strata]


@dataclass(frozen=True, eq=False)
class Matched:
    """One focal group's result. `counts` is indexed by group (reference, focal), score and item."""

    counts: Ints
    result: MantelHaenszel
    purification: Ending | None = None


def compare_matched(
    responses: Responses, matching: Matching, groups: Groups, focal: Sequence[int], method: DifMethod
) -> Iterator[Matched]:
    """One result for each of the `focal` groups."""

    def compare(strata: Strata, numbers: Sequence[int]) -> list[Matched]:
        recode = np.full(len(groups.names) + 1, -1)
        recode[[0, *numbers]] = range(len(numbers) + 1)
        group = recode[groups.codes]
        counts = tabulate(responses, strata, group, n_groups=len(numbers) + 1)
        totals = counts.sum(axis=2)
        matched = []
        for n in range(1, len(counts)):
            tables = [counts[0], counts[n]]
            if method.score_groups:
                sizes = [np.bincount(strata.of_attempt[group == g], minlength=len(strata)) for g in (0, n)]
                edges = score_groups(np.array(sizes), minimum=method.score_groups)
                tables = [merge(table, edges) for table in tables]
            matched.append(Matched(totals[[0, n]], mantel_haenszel(*tables)))
        return matched

    def purified(number: int, plain: Matched) -> Matched:
        def again(anchor: Bools) -> MantelHaenszel:
            return (
                plain if anchor is matching.anchor else compare(matching.strata(anchor), [number])[0]
            ).result

        final = purify(again, matching.anchor)
        return Matched(plain.counts, final.result, final.ending)

    strata = matching.strata(matching.anchor)
    step = max(1, _CELLS // (2 * len(strata) * responses.n_items))
    for start in range(0, len(focal), step):
        numbers = focal[start : start + step]
        plain = compare(strata, numbers)
        yield from map(purified, numbers, plain) if method.purify else plain
