"""Warnings of steadfit's own. Slow convergence gives scikit-learn's `ConvergenceWarning`."""

__all__ = ["RankWarning"]


class RankWarning(UserWarning):
    """Some columns of X are combinations of others, so the coefficients are not unique."""
