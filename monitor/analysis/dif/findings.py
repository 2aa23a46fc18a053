"""The alerts that follow from a DIF check."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from monitor.analysis.dif.results import Check
from monitor.model.batch import label_key
from monitor.model.finding import Finding

_SIZE = {"A": "small", "B": "moderate", "C": "large"}


def dif_findings(check: Check) -> list[Finding]:
    """One finding for each flagged item and focal group."""
    reference = {comparison.column: comparison.reference for comparison in check.comparisons}
    findings = []
    for result in check.flagged:
        other = reference[result.column] if result.disadvantaged == result.focal else result.focal
        size = "a difference too large to measure"
        if _finite(result.delta) is not None:
            size = f"a {_SIZE[result.ets_class or 'A']} difference, delta {result.delta:.2f}"
        summary = (
            f"Harder for {result.column} {result.disadvantaged} than for {other} at the same ability:"
            f" {size} (ETS class {result.ets_class}), in batches {check.first_batch} to {check.last_batch}."
        )
        evidence = {name: getattr(result, name) for name in ("column", "focal", "disadvantaged", "ets_class")}
        evidence |= {name: _finite(getattr(result, name)) for name in ("alpha", "delta", "t", "q")}
        evidence |= {"reference": reference[result.column], "item_version": result.item_version}
        detail = f"{result.column}={label_key(result.focal)}"  # the usual spelling may change between checks
        findings.append(Finding("dif", result.item_id, summary, evidence, detail))
    return findings


def changed_items(items: Iterable[tuple[str, str, int, str]]) -> dict[str, str | None]:
    """The newest version of each item that has had several, and None for each that is retired.

    `items` gives id, newest version, number of versions and status. A first version is left out, since
    its name changes when the source begins to name versions.
    """
    return {
        item_id: None if status == "retired" else version
        for item_id, version, count, status in items
        if count > 1 or status == "retired"
    }


def is_current(item_id: str | None, evidence: Mapping[str, Any], versions: Mapping[str, str | None]) -> bool:
    """False for a finding on an item that has another version by now, or None because it is retired."""
    return versions.get(item_id or "", evidence["item_version"]) == evidence["item_version"]


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
