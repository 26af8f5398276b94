"""What `NMF` and `NMFCV` share: the arguments, the fitted attributes and every use of a fit."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_integer, check_number
from steadfit._data.inputs import check_matrix, is_lazy
from steadfit._data.limits import require_memory
from steadfit._estimator import Estimator
from steadfit._solvers.nmf.fit import Fit
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.model import Model, Settings
from steadfit._solvers.nmf.noise import SIGMAS
from steadfit._solvers.nmf.updates import Penalty
from steadfit.factorization._inputs import read_factor, read_matrix

LOSSES = ("squared", *SIGMAS, "l21", "kl")
INITS = (None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom")
BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}


class Factorization(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    loss: str
    sigma: float | None
    cutoff: float | None
    solver: str
    init: str | None
    beta_loss: str | float
    l21_axis: str
    fixed_components: Any
    alpha_W: float
    alpha_H: float | str
    l1_ratio: float
    n_init: int
    tol: float
    max_iter: int
    components_: np.ndarray
    _model_: dict[str, Any]

    def transform(self, X: Any, weights: Any = None) -> Any:
        """Return W for new rows, each solved to convergence under the fitted loss and penalty.

        A row's result does not depend on the other rows. For a Dask array it is lazy.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
            Non-negative, with NaN for a missing entry.
        weights : array-like, optional
            As in `fit`.
        """
        self._require_fitted()
        if is_lazy(X):
            return self._transform_lazily(X, weights)
        model, matrix = self._read(X, weights)
        return scores(model, matrix, self.components_)

    def inverse_transform(self, X: Any) -> Any:
        """Return ``X @ components_``, for scores X: the data restored, missing entries included."""
        self._require_fitted()
        W = X if is_lazy(X) else check_matrix(X)
        if W.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {W.shape[1]} columns, but there are {len(self.components_)} components; "
                "inverse_transform takes the result of transform"
            )
        return W @ self.components_

    def outliers(self, X: Any, weights: Any = None) -> sp.csr_array:
        """Return the gross errors of X, as a sparse matrix of its shape.

        For the loss "huber" this is the matrix E of ‖X − WH − E‖² + 2σ‖E‖₁. Otherwise it holds the
        residual X − WH wherever that is beyond `cutoff_` ("truncated_cauchy"), more likely from an
        outlier than from an inlier ("adaptive"), or beyond four standard deviations of the noise.
        """
        self._require_fitted()
        if is_lazy(X):
            raise TypeError("outliers needs X in memory; pass X.compute(), or a part of it")
        model, matrix = self._read(X, weights)
        H = _in_unit(self.components_, model)
        with _kernels.parallel():
            return model.outliers(matrix, _solve(model, matrix, H), H)

    def _read(self, X: Any, weights: Any) -> tuple[Model, Matrix]:
        model, values = Model(**self._model_), X if hasattr(X, "columns") else check_matrix(X)
        self._check_columns(X, values.shape[1])
        return model, read_matrix(values, weights, model.unit)

    def _transform_lazily(self, X: Any, weights: Any) -> Any:
        from steadfit._data.blocks import map_rows

        if weights is not None:
            raise ValueError("weights are not supported with a Dask array; pass X.compute()")
        function = partial(_block_scores, state=self._model_, components=self.components_)
        W = map_rows(function, X, self.components_.shape[:1])
        self._check_columns(X, X.shape[1])
        return W.astype(result_type(X))

    def _fixed(self, n_features: int) -> np.ndarray:
        """The components held fixed, as columns."""
        if self.fixed_components is None:
            return np.empty((n_features, 0))
        return read_factor(self.fixed_components, "fixed_components", (None, n_features)).T

    def _settings(self, shape: tuple[int, int], rank: int) -> Settings:
        """Check the arguments that both estimators have."""
        loss, beta = self._loss()
        init, fixed = check_choice("init", self.init, INITS), self._fixed(shape[1])
        if rank < fixed.shape[1]:
            raise ValueError(
                f"n_components={rank} is less than the {fixed.shape[1]} fixed_components"
            )
        if init in INITS[2:5] and rank > min(shape):
            raise ValueError(
                f"init = '{init}' can only be used when n_components <= min(n_samples, n_features)"
            )
        require_memory(8 * rank * (6 * sum(shape) + 4 * rank), f"n_components={rank}", "use fewer")
        return Settings(
            rank=rank,
            loss=loss,
            beta=beta,
            sigma=self._size("sigma", SIGMAS),
            cutoff=self._size("cutoff", ["truncated_cauchy"]),
            l21_axis=int(
                check_choice("l21_axis", self.l21_axis, ("samples", "features")) != "samples"
            ),
            multiplicative=check_choice("solver", self.solver, ("auto", "cd", "mu")) == "mu",
            init=init,
            penalties=self._penalties(shape, fixed.shape[1]),
            fixed=fixed,
            n_init=check_integer("n_init", self.n_init, at_least=1),
            max_iter=check_integer("max_iter", self.max_iter, at_least=1),
            tol=check_number("tol", self.tol, at_least=0),
        )

    def _loss(self) -> tuple[str, float]:
        """The solver's name of the loss, and its beta."""
        loss = check_choice("loss", self.loss, LOSSES)
        if isinstance(self.beta_loss, str):
            beta = BETAS[check_choice("beta_loss", self.beta_loss, BETAS)]
        else:
            beta = check_number("beta_loss", self.beta_loss)
        if loss == "kl" and beta in (1, 2):
            return "divergence", 1.0
        if beta != 2 and loss != "squared":
            raise ValueError(
                f"give loss or beta_loss, not both: got {loss!r} and {self.beta_loss!r}"
            )
        return loss if beta == 2 else "divergence", beta

    def _size(self, name: str, owners: Any) -> float | None:
        value = getattr(self, name)
        if value is not None and self.loss not in owners:
            raise ValueError(f"loss={self.loss!r} has no {name}; leave {name}=None")
        return None if value is None else check_number(name, value, above=0, finite=name == "sigma")

    def _penalties(self, shape: tuple[int, int], n_fixed: int) -> tuple[Penalty, Penalty]:
        on_W = check_number("alpha_W", self.alpha_W, at_least=0)
        same = isinstance(self.alpha_H, str) and check_choice("alpha_H", self.alpha_H, ["same"])
        on_H = on_W if same else check_number("alpha_H", self.alpha_H, at_least=0)
        ratio = check_number("l1_ratio", self.l1_ratio, at_least=0, at_most=1)
        on_W, on_H = on_W * shape[1], on_H * shape[0]
        return (
            Penalty(on_W * ratio, on_W * (1 - ratio)),
            Penalty(on_H * ratio, on_H * (1 - ratio), n_fixed),
        )

    def _finish(self, matrix: Matrix, found: Fit) -> tuple[np.ndarray, dict[str, Any]]:
        """W as `transform` gives it, and the fitted attributes."""
        dtype = result_type(matrix.values.matrix)
        model, fitted = found.model, self._attributes(found, dtype)
        H = _in_unit(fitted["components_"], model)
        W = _solve(model, matrix, H)
        fitted["reconstruction_err_"] = model.error(matrix, W, H)
        return (W * np.sqrt(model.unit)).astype(dtype, copy=False), fitted

    def _attributes(self, found: Fit, dtype: Any) -> dict[str, Any]:
        if self.tol > 0 and not found.decrease < self.tol:
            warnings.warn(
                f"Maximum number of iterations {self.max_iter} reached. Increase it to improve "
                "convergence.",
                ConvergenceWarning,
                stacklevel=5,
            )
        model, robust = found.model, found.model.loss in SIGMAS
        return {
            "components_": np.ascontiguousarray(found.H.T * np.sqrt(model.unit), dtype),
            "n_components_": found.H.shape[1],
            "n_iter_": len(found.curve),
            "loss_curve_": found.curve,
            "optimality_": float(found.decrease),
            "sigma_": float(model.sigma * model.unit) if robust else None,
            "cutoff_": float(model.cutoff * model.unit)
            if model.loss == "truncated_cauchy"
            else None,
            "scale_": float(model.scale * model.unit) if robust else None,
            "_model_": model._asdict(),
        }

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def result_type(X: Any) -> type:
    return np.float32 if X.dtype == np.float32 else np.float64


def require_fittable(matrix: Matrix, settings: Settings) -> None:
    if matrix.total_weight == 0:
        raise ValueError("X has no observed entry: each is NaN or has weight 0")
    if settings.beta <= 0 and any(
        (matrix.take(rows).to_array() == 0).any() for rows in matrix.batches(matrix.shape[1])
    ):
        raise ValueError(
            "When beta_loss <= 0 and X contains zeros, the loss is infinite; add a small value to "
            "X, or use a positive beta_loss"
        )


def scores(model: Model, matrix: Matrix, components: np.ndarray) -> np.ndarray:
    with _kernels.parallel():
        W = _solve(model, matrix, _in_unit(components, model))
    W *= np.sqrt(model.unit)
    return W.astype(result_type(matrix.values.matrix), copy=False)


def _block_scores(X: Any, state: dict[str, Any], components: np.ndarray) -> np.ndarray:
    model = Model(**state)
    return scores(model, read_matrix(X, unit=model.unit), components)


def _in_unit(components: np.ndarray, model: Model) -> np.ndarray:
    return np.ascontiguousarray(components.T, dtype=float) / np.sqrt(model.unit)


def _solve(model: Model, matrix: Matrix, H: np.ndarray) -> np.ndarray:
    rows = model.solve(matrix, H)
    if rows.n_unconverged:
        warnings.warn(
            f"the scores of {rows.n_unconverged} rows did not converge; use fewer components",
            ConvergenceWarning,
            stacklevel=5,
        )
    return rows.W
