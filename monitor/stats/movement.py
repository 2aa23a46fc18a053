"""Tells two-sided scatter from one-sided leaks in a bank's logit shifts, by empirical Bayes.

Every item's shift is a common offset plus normal scatter, and a leaked item's has more on top. A
new population, or the step from pretest to live use, moves items both ways; a leak moves them one way.
"""

from dataclasses import dataclass

import numpy as np

from monitor.model.arrays import Floats
from monitor.stats import shares

_SCATTER = np.array([0.0, 0.04, 0.08, 0.12, 0.17, 0.25, 0.35, 0.5, 0.8])
_SCATTER_PRIOR = np.array([0.2, 0.15, 0.15, 0.15, 0.13, 0.1, 0.06, 0.04, 0.02])
_PREVALENCE = np.array([0.002, 0.006, 0.02, 0.05, 0.1, 0.2, 0.35])
_PREVALENCE_PRIOR = np.array([0.35, 0.25, 0.17, 0.1, 0.06, 0.045, 0.025])
_OFFSETS = np.array([-0.12, -0.08, -0.05, -0.025, 0.0, 0.025])  # from the median, which leaks pull up
_WIDE_TAIL = 0.01  # the share of clean items that scatter much more than the rest
_BROKEN = 0.001  # the density of items that became far harder, as a wrong key makes them
_CELL = 0.14  # the SD of a share within its cell of the grid, relative to its size


@dataclass(frozen=True, eq=False)
class Movement:
    """What the shifts say."""

    scatter: float  # the root of the posterior mean of its variance
    log_bayes_factor: float  # for a scatter of 0.08 logits or more
    odds: Floats  # items x shares: of being known by that share, against being clean


def explain(shift: Floats, variance: Floats, psi: Floats) -> Movement:
    """`shift` is in logits, positive when easier; `psi` is the logistic part of the curve where the item was given."""
    order = np.argsort(shift)
    weight = np.cumsum(1 / (variance[order] + 0.01))
    median = shift[order][np.searchsorted(weight, weight[-1] / 2)]
    # The link has already centred the bank, so a few items cannot move the offset far.
    centred = (shift - median * len(shift) / (len(shift) + 10) - _OFFSETS[:, None]).astype(np.float32)
    by_leak = shares.logit_shift(psi).T[:, None]

    clean = np.empty((len(_SCATTER), *centred.shape))
    leaked = np.empty((len(_SCATTER), len(shares.SHARES), *centred.shape), np.float32)
    for k, scatter in enumerate(_SCATTER):
        clean[k] = (1 - _WIDE_TAIL) * _density(centred, variance + scatter**2) + _BROKEN * (centred < 0)
        clean[k] += _WIDE_TAIL * _density(centred, variance + 0.25**2 + (2.5 * scatter) ** 2)
        leaked[k] = _density(
            centred - by_leak.astype(np.float32), variance + scatter**2 + (_CELL * by_leak) ** 2
        )
    leaked *= shares.PRIOR[:, None, None].astype(np.float32)
    prevalence = _PREVALENCE[:, None, None, None]
    mixture = (1 - prevalence) * clean + prevalence * leaked.sum(
        axis=1
    )  # prevalence x scatter x offset x item

    log_weight = (
        np.log(mixture).sum(axis=-1) + np.log(np.outer(_PREVALENCE_PRIOR, _SCATTER_PRIOR))[:, :, None]
    )
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    per_density = weight[..., None] / mixture
    known = np.einsum("toi,tsoi->is", (per_density * prevalence).sum(axis=0), leaked)
    unknown = ((per_density * (1 - prevalence)).sum(axis=0) * clean).sum(axis=(0, 1))
    by_scatter, wide = weight.sum(axis=(0, 2)), _SCATTER >= 0.08
    support = [(by_scatter[part].sum() + 1e-300) / _SCATTER_PRIOR[part].sum() for part in (wide, ~wide)]
    return Movement(
        float(np.sqrt(by_scatter @ _SCATTER**2)),
        float(np.log(support[0] / support[1])),
        known / unknown[:, None],
    )


def _density(deviation: Floats, variance: Floats) -> Floats:
    variance = variance.astype(np.float32)
    return np.exp(np.maximum(-(deviation**2) / (2 * variance), -50)) / np.sqrt(2 * np.pi * variance)
