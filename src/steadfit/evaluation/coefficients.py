"""Student-t inference that least squares and robust regression share."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from steadfit._data.arguments import check_number

__all__ = ["FTest"]


def t_quantile(level: float, df: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    level = check_number("level", level, above=0, below=1)
    return float(special.stdtrit(df, 0.5 + level / 2))


def coefficient_columns(
    coef: np.ndarray, stderr: np.ndarray, df: float, level: float
) -> dict[str, np.ndarray]:
    """The columns of a `Table` of coefficients: coef, stderr, t, p, low and high."""
    margin = t_quantile(level, df) * stderr
    with np.errstate(divide="ignore", invalid="ignore"):
        t = coef / stderr
    p = 2 * special.stdtr(df, -abs(t))
    low, high = coef - margin, coef + margin
    return {"coef": coef, "stderr": stderr, "t": t, "p": p, "low": low, "high": high}


@dataclass(frozen=True)
class FTest:
    """A test of a smaller model against a larger one that contains it.

    Attributes
    ----------
    statistic : float
    df : float
        How many more parameters the larger model has.
    df_resid : float
        The residual degrees of freedom of the larger model.
    p_value : float
    """

    statistic: float
    df: float
    df_resid: float
    p_value: float

    def __str__(self) -> str:
        return f"F({self.df:g}, {self.df_resid:g}) = {self.statistic:.4g}, p = {self.p_value:.3g}"

    @classmethod
    def from_statistic(cls, statistic: float, df: float, df_resid: float) -> "FTest":
        return cls(float(statistic), df, df_resid, float(special.fdtrc(df, df_resid, statistic)))
