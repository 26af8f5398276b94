"""The squared bias and the variance of any estimator, over many training sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from steadfit._data.arguments import check_integer, check_seed
from steadfit._progress import progress
from steadfit.evaluation._refitting import as_rows, fit_and_predict, read_pair, take_rows

__all__ = ["BiasVariance", "BiasVarianceCurve", "bias_variance", "bias_variance_curve"]

Sampler = Callable[[np.random.Generator], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class BiasVariance:
    """The parts of the mean squared error, averaged over the test rows.

    Attributes
    ----------
    bias2 : float
        The squared distance of the average prediction from the truth. Where the truth is known
        only through `y_test`, this includes the noise.
    variance : float
        The variance of the prediction from one training set to the next.
    mse : float
        Their sum.
    noise : float or None
        The variance of y about a known true function. The error on new data is mse + noise.
    """

    bias2: Any
    variance: Any
    mse: Any
    noise: float | None


@dataclass(frozen=True, eq=False)
class BiasVarianceCurve(BiasVariance):
    """`BiasVariance` with arrays, for each of the `values` of the parameter `param`."""

    param: str
    values: np.ndarray


def bias_variance(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    *,
    sampler: Sampler | None = None,
    true_function: Callable[[Any], Any] | None = None,
    n_rounds: int = 200,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BiasVariance:
    """Split an estimator's error on `X_test` into squared bias and variance.

    Parameters
    ----------
    estimator
        Any scikit-learn regressor or pipeline. It is copied, not fitted.
    X, y : optional
        Data from which training sets are drawn with replacement.
    X_test
        Where the predictions are compared.
    y_test : optional
        What they are compared with.
    sampler : callable, optional
        In place of X and y: ``sampler(rng)`` returns a fresh training set ``(X, y)``.
    true_function : callable, optional
        In place of `y_test`: ``true_function(X)`` is the mean of y. The noise is then measured
        on the training sets, and reported apart.
    n_rounds : int
        The number of training sets. The mean over them has a variance of its own, so `bias2` is
        too large by variance / (n_rounds − 1) on average.
    random_state : int, Generator or None
    n_jobs : int, optional
        How many rounds to run at once, as in scikit-learn. It does not change the result.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    BiasVariance
    """
    study = _Study(X, y, X_test, y_test, sampler, true_function)
    bias2, variance, noise = study.run([estimator], n_rounds, random_state, n_jobs, verbose)
    return BiasVariance(float(bias2[0]), float(variance[0]), float(bias2[0] + variance[0]), noise)


def bias_variance_curve(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    param: str = "alpha",
    values: Any = None,
    *,
    sampler: Sampler | None = None,
    true_function: Callable[[Any], Any] | None = None,
    n_rounds: int = 200,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BiasVarianceCurve:
    """`bias_variance` for each of the `values` of the parameter `param`, on the same training sets.

    The other arguments are those of `bias_variance`.

    Returns
    -------
    BiasVarianceCurve
    """
    if not np.iterable(values) or len(values := list(values)) == 0:
        raise ValueError(f"values must list the values of {param} to try")
    estimators = [clone(estimator).set_params(**{param: value}) for value in values]
    study = _Study(X, y, X_test, y_test, sampler, true_function)
    bias2, variance, noise = study.run(estimators, n_rounds, random_state, n_jobs, verbose)
    grid = np.array(values) if all(map(np.isscalar, values)) else np.fromiter(values, object)
    return BiasVarianceCurve(bias2, variance, bias2 + variance, noise, param, grid)


class _Study:
    def __init__(
        self, X: Any, y: Any, X_test: Any, y_test: Any, sampler: Sampler | None, truth: Any
    ) -> None:
        if (X is None, y is None) != (sampler is not None,) * 2:
            raise ValueError("give X and y to resample, or else a sampler")
        if X_test is None or (y_test is None) == (truth is None):
            raise ValueError("give X_test, with either y_test or a true_function")
        self.sampler, self.true_function = sampler or self._resample, truth
        self.data: Any = () if sampler else read_pair(X, y)
        X_test = as_rows(X_test)
        self.X_test, goal = read_pair(X_test, truth(X_test) if truth else y_test)
        self.goal = goal.reshape(len(goal), -1)

    def _resample(self, rng: np.random.Generator) -> tuple[Any, Any]:
        n_rows = len(self.data[1])
        rows = rng.integers(n_rows, size=n_rows)
        X, y = (take_rows(part, rows) for part in self.data)
        return X, y

    def _round(self, estimators: Sequence[Any], rng: Any) -> tuple[np.ndarray, float]:
        X, y = read_pair(*self.sampler(rng))
        errors = [
            fit_and_predict(model, X, y, None, self.X_test) - self.goal for model in estimators
        ]
        mean = np.reshape(self.true_function(X), y.shape) if self.true_function else y
        return np.array(errors), np.mean((y - mean) ** 2)

    def run(
        self, estimators: Sequence[Any], n_rounds: int, seed: Any, n_jobs: Any, verbose: bool
    ) -> tuple[np.ndarray, np.ndarray, float | None]:
        generators = check_seed(seed).spawn(check_integer("n_rounds", n_rounds, at_least=2))
        jobs = (delayed(self._round)(estimators, rng) for rng in generators)
        bias, squares = np.zeros((2, len(estimators), *self.goal.shape))
        noise = 0.0
        with progress(verbose, n_rounds, "round") as tick:
            rounds = Parallel(n_jobs, return_as="generator")(jobs)
            for count, (errors, round_noise) in enumerate(rounds, start=1):
                step = errors - bias  # Welford's update
                bias += step / count
                squares += step * (errors - bias)
                noise += float(round_noise) / n_rounds
                tick()
        variance = squares.mean(axis=(1, 2)) / n_rounds
        return (bias**2).mean(axis=(1, 2)), variance, noise if self.true_function else None
