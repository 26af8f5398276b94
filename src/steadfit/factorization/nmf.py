"""Non-negative matrix factorisation under a choice of losses."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_flag, check_integer, check_seed
from steadfit._data.inputs import check_shape, column_names, is_lazy
from steadfit._progress import progress
from steadfit._solvers.nmf.fit import fit
from steadfit._solvers.nmf.model import Settings
from steadfit.factorization._base import Factorization, require_fittable, result_type
from steadfit.factorization._inputs import read_blocks, read_factor, read_matrix

__all__ = ["NMF"]


class NMF(Factorization):
    """Factorise a non-negative matrix as X ≈ WH, with W and H non-negative.

    Minimises, over the entries that are not NaN::

        Σ weightᵢⱼ · loss(Xᵢⱼ − (WH)ᵢⱼ)
        + alpha_W · n_features · (l1_ratio · ‖W‖₁ + (1 − l1_ratio) · ‖W‖² / 2)
        + alpha_H · n_samples  · (l1_ratio · ‖H‖₁ + (1 − l1_ratio) · ‖H‖² / 2)

    Beside the penalties each smooth loss is rescaled to r²/2 near zero, so the squared loss has
    the objective of scikit-learn's class. The fit stops when the objective has fallen by less than
    `tol` of itself per iteration, over the last eight. Gross errors are left out of that size.

    Parameters
    ----------
    n_components : int, None or "auto", default "auto"
        The rank. None means the number of features, as does "auto" without a custom start.
    loss : str, default "squared"
        One of the eight in `steadfit.losses`, where "huber" is L1-regularised robust NMF with
        λ = 2σ and "absolute" is L1 NMF; "adaptive", which learns a mixture of inlier noise and
        outliers; "l21", the sum of the samples' residual norms; or "kl", for counts.
    sigma : float, optional
        The loss's σ, in the units of X. By default it follows the size of the residuals. The
        absolute loss is rounded off within σ of zero.
    cutoff : float, optional
        Where "truncated_cauchy" is cut; by default at four standard deviations of the noise.
    solver : {"auto", "cd", "mu"}, default "auto"
        "auto" is "cd": extrapolated coordinate descent, or for a divergence extrapolated
        multiplicative steps. "mu" is the classical multiplicative update.
    init : {None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"}, default None
        None chooses by the loss: one that resists outliers for a robust loss, and otherwise one
        from singular vectors. "custom" takes W and H from the call to `fit`.
    beta_loss : float, "frobenius", "kullback-leibler" or "itakura-saito", default "frobenius"
        A beta-divergence in place of the squared loss, as in scikit-learn.
    l21_axis : {"samples", "features"}, default "samples"
        Whose residual norms "l21" adds up.
    fixed_components : array-like of shape (n_fixed, n_features), optional
        Known components, which stay as the first rows of `components_`. They count in the rank.
    alpha_W : float, default 0
    alpha_H : float or "same", default "same"
    l1_ratio : float, default 0
    n_init : int, default 1
        The number of starts; the best fit is kept.
    tol : float, default 1e-4
        With 0, all `max_iter` iterations are run.
    max_iter : int, default 1000
    shuffle : bool, default False
        Whether to shuffle the order in which the components are updated, once for each start.
    random_state : int, Generator, RandomState or None, default 0
    verbose : bool, default False
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        H.
    n_components_, n_iter_ : int
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective after each iteration, scaled so that the loss is that of `steadfit.losses`.
        It never rises while σ stays the same.
    optimality_ : float
        The relative fall of the objective per iteration at the end; below `tol` if converged.
    reconstruction_err_ : float
        The norm of X − WH over the observed entries; for a divergence, the root of twice it.
    sigma_, cutoff_ : float or None
        The values used, if the loss has them.
    scale_ : float or None
        The standard deviation of the inlier noise, for an entrywise robust loss.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import NMF
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((30, 3)) @ rng.random((3, 12))
    >>> X[0, 0] = 1000  # it was 0.838
    >>> model = NMF(3, loss="adaptive")
    >>> print(model.inverse_transform(model.fit_transform(X))[0, 0].round(3))
    0.838
    """

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        loss: str = "squared",
        sigma: float | None = None,
        cutoff: float | None = None,
        solver: str = "auto",
        init: str | None = None,
        beta_loss: str | float = "frobenius",
        l21_axis: str = "samples",
        fixed_components: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        n_init: int = 1,
        tol: float = 1e-4,
        max_iter: int = 1000,
        shuffle: bool = False,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.sigma = sigma
        self.cutoff = cutoff
        self.solver = solver
        self.init = init
        self.beta_loss = beta_loss
        self.l21_axis = l21_axis
        self.fixed_components = fixed_components
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None, weights: Any = None) -> Self:
        """Learn the components. If this fails, an earlier fit stays usable.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
            Non-negative, with NaN for a missing entry. A Dask array takes the squared loss only.
        y : ignored
        W, H : array-like, optional
            The start, with ``init="custom"``.
        weights : array-like of the shape of X, or (n_samples, 1), or (1, n_features), optional
            The weight of each entry; 0 makes it missing.
        """
        self._fit(X, W, H, weights)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, W: Any = None, H: Any = None, weights: Any = None
    ) -> Any:
        """Fit, and return what `transform` gives for the same data. The arguments are `fit`'s."""
        return self._fit(X, W, H, weights)

    def _fit(self, X: Any, W: Any, H: Any, weights: Any) -> Any:
        if self.init != "custom" and not (W is None and H is None):
            message = "When init!='custom', provided W or H are ignored. Set init='custom'."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        if is_lazy(X):
            return self._fit_lazily(X, weights)
        matrix, rng = read_matrix(X, weights), check_seed(self.random_state)
        start, rank = None, self._rank(matrix.shape[1])
        if self.init == "custom":
            H = read_factor(
                H, "H", (None if self.n_components == "auto" else rank, matrix.shape[1])
            )
            W, rank = read_factor(W, "W", (matrix.shape[0], len(H))), len(H)
            root = np.sqrt(matrix.unit)
            start = np.ascontiguousarray(W / root), np.ascontiguousarray(H.T / root)
        settings = self._settings(matrix.shape, rank)
        require_fittable(matrix, settings)
        with _kernels.parallel(), progress(self.verbose, None, "iterations") as tick:
            scores, fitted = self._finish(matrix, fit(matrix, settings, rng, start, tick))
        self._commit(fitted, matrix.shape[1], column_names(X))
        return scores

    def _fit_lazily(self, X: Any, weights: Any) -> Any:
        from steadfit._data.blocks import by_rows
        from steadfit._solvers.nmf.blocks import error_of_blocks, fit_blocks

        X, rng = by_rows(X), check_seed(self.random_state)
        check_shape(X.shape, "X")
        settings = self._settings(X.shape, self._rank(X.shape[1]))
        unsupported = {
            "a loss other than 'squared'": settings.loss != "squared",
            "weights": weights is not None,
            "init='custom'": settings.init == "custom",
            "fixed_components": self.fixed_components is not None,
        }
        for what in filter(unsupported.get, unsupported):
            raise ValueError(
                f"NMF cannot fit a Dask array with {what}; pass X.compute(), or a sample"
            )
        data = read_blocks(X)
        with _kernels.parallel(), progress(self.verbose, None, "iterations") as tick:
            found = fit_blocks(data, settings, rng, tick)
            fitted = self._attributes(found, result_type(X))
            fitted["reconstruction_err_"] = error_of_blocks(data, found.model, found.H)
        self._commit(fitted, X.shape[1], None)
        return self._transform_lazily(X, None)

    def _rank(self, n_features: int) -> int:
        if isinstance(self.n_components, str | None):
            check_choice("n_components", self.n_components, ("auto", None))
            return n_features
        return check_integer("n_components", self.n_components, at_least=1)

    def _settings(self, shape: tuple[int, int], rank: int) -> Settings:
        return replace(super()._settings(shape, rank), shuffle=check_flag("shuffle", self.shuffle))
