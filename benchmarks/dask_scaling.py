"""Fit lazily generated rows on a two-worker cluster: ``python -m benchmarks.dask_scaling``."""

import resource
import sys
import time

import dask.array as da
import numpy as np
from distributed import Client

from steadfit import LassoCV, LinearRegression

N_COLUMNS, BLOCK_ROWS = 100, 125_000
COEF = np.where(np.arange(N_COLUMNS) % 10 == 0, 1.0, 0.0)


def lazy_data(gigabytes):
    n_rows, rng = int(gigabytes * 1e9 / 8 / N_COLUMNS), da.random.default_rng(0)
    X = rng.random((n_rows, N_COLUMNS), chunks=(BLOCK_ROWS, -1))
    signal = X.map_blocks(np.dot, COEF, drop_axis=1, dtype=float)
    return X, signal + rng.standard_normal(n_rows, chunks=BLOCK_ROWS)


def peak_client_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **options):
        LinearRegression().fit(*lazy_data(0.4))  # the workers import steadfit
        print("| model | X | time | per GB | peak client memory | worst coefficient error |")
        print("| --- | --- | --- | --- | --- | --- |")
        for model, size in [*((LinearRegression, size) for size in (2, 4, 8, 16)), (LassoCV, 16)]:
            start = time.perf_counter()
            error = abs(model().fit(*lazy_data(size)).coef_ - COEF).max()
            seconds = time.perf_counter() - start
            print(
                f"| `{model.__name__}` | {size} GB | {seconds:.1f} s | {seconds / size:.2f} s "
                f"| {peak_client_megabytes():.0f} MB | {error:.4f} |"
            )


if __name__ == "__main__":
    main()
