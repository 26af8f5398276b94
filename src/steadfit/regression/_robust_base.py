"""What `RobustRegression` and `RobustRegressionCV` share: arguments, attributes and warnings."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit._data.arguments import check_choice, check_integer, check_number, check_seed
from steadfit._data.dataset import RowSource
from steadfit._solvers.robust import RobustFit, Settings
from steadfit._solvers.robust.spread import OUTLIER_SCALES
from steadfit._solvers.robust.tuning import sigma_in_scales
from steadfit.evaluation.coefficients import coefficient_columns
from steadfit.evaluation.table import Table, feature_labels
from steadfit.losses import LOSSES
from steadfit.regression._base import LinearModel

_TIED = (
    "Over half of y has one value, so that constant is an exact fit, with scale 0, and every other "
    "row counts as an outlier. If those rows are not errors, give sigma."
)
_SLID = (
    "The fit has slid away from its high-breakdown start, and towards rows that the start "
    "rejected, so outliers may be steering it. Use a lower efficiency, with a bounded loss."
)


class RobustModel(LinearModel):
    loss: str
    sigma: float | None
    cutoff: float | None
    efficiency: float | str
    l1_ratio: float
    max_iter: int
    tol: float
    random_state: Any

    scale_: float
    sigma_: float | None
    efficiency_: float | None
    outliers_: np.ndarray | None
    stderr_: np.ndarray
    intercept_stderr_: float
    df_resid_: float
    loss_: str
    centred_: bool

    def _settings(self) -> Settings:
        loss = check_choice("loss", self.loss, LOSSES)
        sigma, cutoff = (
            None if value is None else check_number(name, value, above=0, finite=name == "sigma")
            for name, value in (("sigma", self.sigma), ("cutoff", self.cutoff))
        )
        if cutoff is not None and loss != "truncated_cauchy":
            raise ValueError(f"loss={loss!r} has no cutoff; leave cutoff=None")
        efficiency = None
        if isinstance(self.efficiency, str):
            check_choice("efficiency", self.efficiency, ("auto",))
        else:
            efficiency = check_number("efficiency", self.efficiency, above=0, below=1)
            if loss not in ("squared", "absolute"):
                sigma_in_scales(loss, efficiency)  # which refuses one that the loss cannot have
        return Settings(
            loss,
            sigma,
            cutoff,
            efficiency,
            check_number("l1_ratio", self.l1_ratio, at_least=0, at_most=1),
            bool(self.fit_intercept),
            check_number("tol", self.tol, at_least=0),
            check_integer("max_iter", self.max_iter, at_least=1),
            int(check_seed(self.random_state).integers(2**32)),
        )

    def _attributes(self, fit: RobustFit, data: RowSource) -> dict[str, Any]:
        """Warn of anything that the user must know, and name the results."""
        self._warn(fit)
        stderr = np.full(1 + data.n_features, np.nan) if fit.stderr is None else fit.stderr
        return {
            "coef_": fit.coef,
            "intercept_": fit.intercept,
            "scale_": fit.scale,
            "sigma_": fit.sigma,
            "cutoff_": fit.cutoff,
            "efficiency_": fit.efficiency,
            "weights_": fit.weights,
            "outliers_": fit.outliers,
            "stderr_": stderr[1:],
            "intercept_stderr_": float(stderr[0]),
            "df_resid_": np.nan if fit.rank is None else data.sample_size - fit.rank,
            "loss_": self.loss,
            "centred_": bool(self.fit_intercept),
            "optimality_": fit.optimality,
            "n_iter_": fit.n_iter,
        }

    def _warn(self, fit: RobustFit) -> None:
        if not fit.converged:
            message = (
                f"The robust fit is still moving by {fit.optimality:.1e} after {fit.n_iter} steps. "
                "Raise max_iter; if that does not help, raise sigma or alpha, or drop columns that "
                "are almost dependent."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        if fit.slid:
            warnings.warn(_SLID, stacklevel=5)
        if fit.tied:
            warnings.warn(_TIED, stacklevel=5)

    def summary(self, *, level: float = 0.95) -> Table:
        """The table of coefficients, with robust standard errors and intervals at `level`.

        Its statistics are scale, sigma, efficiency, df_resid and the number of outliers, where the
        fit has them. A penalised fit lists its coefficients alone.
        """
        self._require_fitted()
        rows = slice(not self.centred_, None)
        coef = np.append(self.intercept_, self.coef_)[rows]
        stderr = np.append(self.intercept_stderr_, self.stderr_)[rows]
        columns = coefficient_columns(coef, stderr, self.df_resid_, level)
        title, notes = f"Robust regression: {self.loss_} loss", []
        statistics = {
            "scale": self.scale_,
            "sigma": self.sigma_,
            "efficiency": self.efficiency_,
            "df_resid": None if np.isnan(self.df_resid_) else self.df_resid_,
            "outliers": None if self.outliers_ is None else int(self.outliers_.sum()),
        }
        if np.isnan(stderr).all():
            columns = {"coef": coef}
            notes.append("A penalised or interpolating fit has no standard errors.")
        else:
            title += f", {100 * level:g}% intervals"
        if self.scale_ == 0:
            notes.append("At least half of the rows are fitted exactly; the others are outliers.")
        else:
            notes.append(f"Outliers are the rows whose residual is beyond {OUTLIER_SCALES} scales.")
        return Table(
            title,
            ["intercept", *feature_labels(self)][rows],
            columns,
            {name: value for name, value in statistics.items() if value is not None},
            tuple(notes),
        )
