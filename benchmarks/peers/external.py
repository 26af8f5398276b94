"""Peers that live in R or in another Python. They time themselves, so start-up is not counted.

A script gets the arrays by name, and ends by calling ``report(seconds=..., name=array, ...)``.
``best_of(f)`` gives it the timing rule of the benchmarks.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

_R_PREAMBLE = """
read <- function(name, shape) {
  values <- readBin(name, "double", prod(shape))
  if (length(shape) == 2) matrix(values, shape[1]) else values
}
best_of <- function(f, budget = 2) {
  times <- c()
  while (sum(times) < budget && length(times) < 200) {
    start <- Sys.time(); f(); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  min(times)
}
report <- function(...) for (name in names(list(...))) {
  value <- list(...)[[name]]
  writeBin(as.double(as.matrix(value)), paste0(name, ".out"))
  cat(if (is.null(dim(value))) length(value) else dim(value), file = paste0(name, ".shape"))
}
"""

_PYTHON_PREAMBLE = """
import timeit
import numpy as np
def read(name, shape):
    return np.fromfile(name).reshape(shape, order="F")
def best_of(f, budget=2):
    times = []
    while sum(times) < budget and len(times) < 200:
        times.append(timeit.timeit(f, number=1))
    return min(times)
def report(**values):
    for name, value in values.items():
        value = np.atleast_1d(np.asarray(value, dtype=float))
        value.ravel(order="F").tofile(name + ".out")
        np.savetxt(name + ".shape", value.shape, fmt="%d")
"""

_MISSING = 77


def run_r(package, script, **arrays):
    """Run R with a package loaded. Raises ImportError if either is not installed."""
    load = f"if (!suppressMessages(require({package}))) quit(status = {_MISSING})\n"
    reads = [f'{k} <- read("{k}", c({str(_shape(v))[1:-1]}))\n' for k, v in arrays.items()]
    program = os.environ.get("STEADFIT_RSCRIPT", "Rscript")
    return _run(program, "".join([load, _R_PREAMBLE, *reads, script]), arrays)


def run_python(variable, script, **arrays):
    """Run the Python that an environment variable names. Raises ImportError if it is not set."""
    if variable not in os.environ:
        raise ImportError(f"{variable} is not set")
    reads = [f'{k} = read("{k}", {json.dumps(_shape(v))})\n' for k, v in arrays.items()]
    return _run(os.environ[variable], "".join([_PYTHON_PREAMBLE, *reads, script]), arrays)


def _shape(values):
    return list(np.atleast_1d(values).shape)


def _run(program, script, arrays):
    if shutil.which(program) is None:
        raise ImportError(f"{program} is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, values in arrays.items():
            np.asarray(values, dtype=float).ravel(order="F").tofile(folder / key)
        (folder / "peer.script").write_text(script)
        done = subprocess.run([program, "peer.script"], cwd=folder, capture_output=True, text=True)
        if done.returncode == _MISSING:
            raise ImportError("the package is not installed")
        if done.returncode:
            raise RuntimeError(done.stderr)
        results = {}
        for path in folder.glob("*.out"):
            shape = [int(size) for size in path.with_suffix(".shape").read_text().split()]
            values = np.fromfile(path).reshape(shape, order="F")
            results[path.stem] = values.item() if path.stem == "seconds" else values
        return results
