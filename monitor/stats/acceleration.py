"""Anderson acceleration of a fixed-point iteration (Walker & Ni, 2011)."""

import numpy as np

from monitor.model.arrays import Floats


class Anderson:
    """Extrapolates from the latest steps to the point where the step would vanish."""

    def __init__(self, memory: int = 10) -> None:
        self._memory = memory
        self._images: list[Floats] = []
        self._residuals: list[Floats] = []

    def forget(self) -> None:
        self._images, self._residuals = [], []

    def propose(self, image: Floats, residual: Floats) -> Floats:
        """The next point, given where the plain step leads and that step in a standardized metric."""
        self._images = [*self._images[-self._memory :], image]
        self._residuals = [*self._residuals[-self._memory :], residual]
        if len(self._images) == 1:
            return image
        changes = residual - np.array(self._residuals[:-1])
        gram = changes @ changes.T
        gram[np.diag_indices_from(gram)] *= 1 + 1e-8
        gram[np.diag_indices_from(gram)] += 1e-30
        return image - np.linalg.solve(gram, changes @ residual) @ (image - np.array(self._images[:-1]))
