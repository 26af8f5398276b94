"""The pass over rows in memory that gives their means and their centred second moments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.design import Design, TableView, count_stripes
from steadfit._data.limits import require_memory
from steadfit._data.triangles import power_of_two, triangularise

_PILOT_ROWS = 15
_MAX_OFFSET = 16  # scales from origin to mean; centring loses the square of this in accuracy
_WORK_PER_ROUND = 1e10  # multiplications between polls for Ctrl-C

Rows = np.ndarray | None
"""Indices of rows with positive weight; None for all the rows."""


class Scan(NamedTuple):
    """The fields of `Moments` that depend on the values."""

    origin: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    matrix: np.ndarray


class Scanner:
    """Sums products about a guessed origin, and repeats the pass if the guess proves poor."""

    def __init__(self, design: Design, targets: np.ndarray, weights: np.ndarray | None) -> None:
        self.design, self.targets, self.weights = design, targets, weights
        self.width = 1 + design.n_features + targets.shape[1]

    def grams(self, groups: Sequence[Rows]) -> list[Scan]:
        """The Gram form of each group of rows, in one pass."""
        origin, scale = self._guess(max(groups, key=self._count))
        scans = self._gram_pass(groups, origin, scale)
        if len(groups) == 1:
            return [self._settle(scans[0], groups[0], scale, triangular=False)]
        return [
            scan if _is_sound(scan) else self.grams([rows])[0]
            for scan, rows in zip(scans, groups, strict=True)
        ]

    def triangle(self, rows: Rows) -> Scan:
        """The triangular form of one group of rows."""
        origin, scale = self._guess(rows)
        return self._settle(self._triangle_pass(rows, origin, scale), rows, scale, triangular=True)

    def _count(self, rows: Rows) -> int:
        return self.design.n_rows if rows is None else len(rows)

    def _guess(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        # A median of a few rows is one of the values, so constant columns centre to exactly zero
        # and sparse ones stay sparse.
        pilot = slice(None, None, self._count(rows) // _PILOT_ROWS + 1 | 1)
        picked = pilot if rows is None else rows[pilot]
        X = self.design.by_rows[picked]
        X = X.toarray() if self.design.is_sparse else X
        values = np.concatenate([X, self.targets[picked]], axis=1, dtype=np.float64)
        values.sort(axis=0)
        # Where only zeros were seen, a tiny scale keeps the squares of any later values above 0.
        size = np.maximum(-values[0], values[-1])
        return values[len(values) // 2], power_of_two(np.where(size > 0, size, 2.0**-300))

    def _settle(self, scan: Scan, rows: Rows, scale: np.ndarray, triangular: bool) -> Scan:
        for _ in range(3):
            if _is_sound(scan):
                return scan
            origin = scan.origin
            if _is_finite(scan):
                origin = np.where(_is_far(scan), origin + scan.offset, origin)
            else:
                self.design.require_finite()
                scale = power_of_two(self._largest(rows))
            if triangular:
                scan = self._triangle_pass(rows, origin, scale)
            else:
                scan = self._gram_pass([rows], origin, scale)[0]
        if not _is_finite(scan):
            raise ValueError("X, y or sample_weight holds values too large for float64 sums")
        return scan

    def _largest(self, rows: Rows) -> np.ndarray:
        X = self.design.by_rows if rows is None else self.design.by_rows[rows]
        largest = abs(X).max(axis=0)
        targets = self.targets if rows is None else self.targets[rows]
        largest = largest.toarray().ravel() if self.design.is_sparse else largest
        return np.concatenate([largest, abs(targets).max(axis=0)])

    def _plan(self, n_rows: int, n_groups: int) -> tuple[int, int]:
        # Each stripe has sums of its own: together they stay under 1/24 of a float64 X.
        require_memory(
            24.0 * n_groups * self.width**2,
            f"the Gram matrix of {self.design.n_features:,} columns",
            "use fewer columns",
        )
        n_stripes = count_stripes(n_rows, max(24 * self.width * n_groups, 1024))
        n_rounds = int(n_rows * self.width * (self.width + 100) / _WORK_PER_ROUND) + 1
        return n_stripes, n_rounds

    def _filled_columns(self, view: TableView) -> np.ndarray | None:
        """The columns that are dense once centred, if the rest make a sparse pass worth while."""
        if not self.design.is_sparse:
            return None
        filled = view.origin != 0
        filled[0] = filled[1 + self.design.n_features :] = True
        per_row = view.matrix.nnz / self.design.n_rows + filled.sum()
        return np.flatnonzero(filled) if 5 * per_row < self.width else None

    def _gram_pass(
        self, groups: Sequence[Rows], origin: np.ndarray, scale: np.ndarray
    ) -> list[Scan]:
        view = self.design.view(self.targets, origin, scale)
        bounds = np.array([0, *map(self._count, groups)], dtype=np.intp).cumsum()
        rows = groups[0] if len(groups) == 1 else np.concatenate(groups)  # type: ignore[arg-type]
        n_stripes, n_rounds = self._plan(int(bounds[-1]), len(groups))
        filled = self._filled_columns(view)
        n_panels = 1
        if filled is None and n_stripes < 4:
            n_panels = count_stripes(min(self.width / 64, bounds[-1] / 64), n_stripes)
            n_panels = min(n_panels, max(2 // n_stripes, self.width // 512 * 2))
        elif filled is not None:
            n_rounds = int(view.matrix.nnz**2 / self.design.n_rows * 30 / _WORK_PER_ROUND) + 1
        with _kernels.parallel() as n_threads:
            sums = _kernels.moments.accumulate(
                view, self.weights, rows, bounds, filled, n_stripes, n_panels, n_rounds, n_threads
            )
        centred = (_kernels.moments.centre(sums[:, group]) for group in range(len(groups)))
        with np.errstate(all="ignore"):
            return [Scan(origin, mean * scale, unit * scale, cov) for mean, cov, unit in centred]

    def _triangle_pass(self, rows: Rows, origin: np.ndarray, scale: np.ndarray) -> Scan:
        view = self.design.view(self.targets, origin, scale)
        n_stripes, n_rounds = self._plan(self._count(rows), 1)
        if self._count(rows) >= max(4 * self.width, 2**17 / self.width):
            n_stripes = max(n_stripes, 2)
        with _kernels.parallel() as n_threads:
            stripes = _kernels.gram_schmidt.factorise(
                view, self.weights, rows, n_stripes, 3 * n_rounds - 2, n_threads
            ).transpose(0, 2, 1)
        factor = stripes[0] if n_stripes == 1 else triangularise(np.concatenate(stripes))
        with np.errstate(all="ignore"):
            # Projecting off the column of ones is centring.
            factor = factor / factor[0, 0]
            unit = power_of_two(np.linalg.norm(factor[1:, 1:], axis=0))
            return Scan(origin, factor[0, 1:] * scale, unit * scale, factor[1:, 1:] / unit)


def _is_finite(scan: Scan) -> bool:
    return bool(np.isfinite(scan.offset).all() and (abs(scan.matrix.diagonal()) < 2).all())


def _is_far(scan: Scan) -> np.ndarray:
    """The columns whose mean is too far from the origin, compared with their spread."""
    varies = scan.matrix.diagonal() != 0
    if not varies.all():
        varies = scan.matrix.any(axis=0)
    return abs(scan.offset) / _MAX_OFFSET > scan.scale * varies


def _is_sound(scan: Scan) -> bool:
    return _is_finite(scan) and not _is_far(scan).any()
