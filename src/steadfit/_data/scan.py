"""The pass over rows in memory that gives their means and their centred second moments."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.design import Design, TableView, count_stripes
from steadfit._data.limits import require_memory
from steadfit._data.triangles import power_of_two, triangularise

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
        view, scale = self._guess(max(groups, key=self._count))
        scans = self._gram_pass(groups, view, scale)
        if len(groups) == 1:
            return [self._settle(scans[0], groups[0], scale, triangular=False)]
        return [
            scan if _is_sound(scan) else self.grams([rows])[0]
            for scan, rows in zip(scans, groups, strict=True)
        ]

    def triangle(self, rows: Rows) -> Scan:
        """The triangular form of one group of rows."""
        view, scale = self._guess(rows)
        return self._settle(self._triangle_pass(rows, view, scale), rows, scale, triangular=True)

    def _count(self, rows: Rows) -> int:
        return self.design.n_rows if rows is None else len(rows)

    def _guess(self, rows: Rows) -> tuple[TableView, np.ndarray]:
        require_memory(
            24.0 * self.width**2,
            f"the Gram matrix of {self.design.n_features:,} columns",
            "use fewer columns",
        )
        view = self.design.view(self.targets)
        return view, _kernels.moments.guess_units(view, rows)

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
            view = self.design.view(self.targets, origin, scale)
            if triangular:
                scan = self._triangle_pass(rows, view, scale)
            else:
                scan = self._gram_pass([rows], view, scale)[0]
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
        require_memory(24.0 * n_groups * self.width**2, "the folds' Gram matrices", "use fewer")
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

    def _gram_pass(self, groups: Sequence[Rows], view: TableView, scale: np.ndarray) -> list[Scan]:
        ends = list(accumulate(map(self._count, groups), initial=0))
        bounds = np.array(ends, dtype=np.intp)
        rows = groups[0] if len(groups) == 1 else np.concatenate(groups)  # type: ignore[arg-type]
        n_stripes, n_rounds = self._plan(ends[-1], len(groups))
        filled = self._filled_columns(view)
        n_panels = 1
        if filled is None and n_stripes < 4 and self.width >= 128:
            n_panels = count_stripes(min(self.width / 64, ends[-1] / 64), n_stripes)
            n_panels = min(n_panels, max(2 // n_stripes, self.width // 512 * 2))
        elif filled is None and n_stripes == 1 and ends[-1] * self.width**2 > 4e6:
            n_stripes = 2
        elif filled is not None:
            n_rounds = int(view.matrix.nnz**2 / self.design.n_rows * 30 / _WORK_PER_ROUND) + 1
        with _kernels.parallel() as n_threads:
            sums = _kernels.moments.accumulate(
                view, self.weights, rows, bounds, filled, n_stripes, n_panels, n_rounds, n_threads
            )
        origin, centre = view.origin[1:], _kernels.moments.centre
        return [Scan(origin, *centre(sums[:, group], scale)) for group in range(len(groups))]

    def _triangle_pass(self, rows: Rows, view: TableView, scale: np.ndarray) -> Scan:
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
            return Scan(view.origin[1:], factor[0, 1:] * scale, unit * scale, factor[1:, 1:] / unit)


def _is_finite(scan: Scan) -> bool:
    return bool(np.isfinite(scan.offset).all() and (abs(scan.matrix.diagonal()) < 2).all())


def _is_far(scan: Scan) -> np.ndarray:
    """The columns whose mean is too far from the origin, compared with their spread."""
    return abs(scan.offset) / _MAX_OFFSET > scan.scale * scan.matrix.any(axis=0)


def _is_sound(scan: Scan) -> bool:
    diagonal = scan.matrix.diagonal()
    if ((abs(scan.offset) / _MAX_OFFSET <= scan.scale) & (diagonal > 0) & (diagonal < 2)).all():
        return True
    return _is_finite(scan) and not _is_far(scan).any()
