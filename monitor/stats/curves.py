"""The item response function. An item is a pair (a, d), with logit = a theta + d and d = -a b."""

import numpy as np

from monitor.model.arrays import Floats

_LARGEST_LOGIT = 30.0  # keeps the logarithm of both P and 1 - P finite, in single precision too


def logistic(logit: Floats) -> tuple[Floats, Floats]:
    """The logistic function and its complement, each accurate near 0."""
    odds_against = np.exp(-np.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT))
    psi = 1 / (1 + odds_against)
    return psi, psi * odds_against


def probability(items: Floats, guessing: Floats, theta: Floats) -> Floats:
    """P(right) for each item (rows) at each ability (columns) (Veerkamp & Glas, 2000, eq. 4)."""
    psi, _ = logistic(items[:, :1] * theta + items[:, 1:])
    return guessing[:, None] + (1 - guessing[:, None]) * psi


def information(items: Floats, guessing: Floats, theta: Floats) -> Floats:
    """Fisher information about ability, for each item (rows) at each ability (columns)."""
    psi, rest = logistic(items[:, :1] * theta + items[:, 1:])
    c = guessing[:, None]
    return items[:, :1] ** 2 * (1 - c) * psi**2 * rest / (c + (1 - c) * psi)


def to_intercepts(a: Floats, b: Floats) -> Floats:
    """(a, b) as rows of (a, d)."""
    return np.stack([a, -a * b], axis=-1)


def difficulty(items: Floats) -> Floats:
    """b for rows of (a, d)."""
    return -items[..., 1] / items[..., 0]


def intercept_covariance(a: Floats, b: Floats, covariance: Floats) -> Floats:
    """The 2 x 2 covariances of (a, b) as those of (a, d), by the delta method."""
    return _transform(-b, -a, covariance)


def difficulty_covariance(items: Floats, covariance: Floats) -> Floats:
    """The 2 x 2 covariances of (a, d) as those of (a, b), by the delta method."""
    return _transform(items[:, 1] / items[:, 0] ** 2, -1 / items[:, 0], covariance)


def _transform(by_first: Floats, by_second: Floats, covariance: Floats) -> Floats:
    jacobian = np.zeros_like(covariance)
    jacobian[:, 0, 0], jacobian[:, 1, 0], jacobian[:, 1, 1] = 1, by_first, by_second
    return jacobian @ covariance @ jacobian.mT
