"""The report on how this installation runs."""

from importlib.metadata import version

from steadfit import _kernels
from steadfit._kernels.threads import blas_libraries

__all__ = ["show_config"]


def show_config() -> None:
    """Print the versions, the CPU level in use, the thread count and the BLAS libraries."""
    packages = ("steadfit", "numpy", "scipy", "scikit-learn")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    print(f"CPU level: {_kernels.level} (available: {', '.join(_kernels.LEVELS)})")
    threading = "OpenMP" if _kernels.cpu.has_openmp() else "built without OpenMP"
    print(f"Threads: {_kernels.max_threads()} ({threading})")
    libraries = [
        f"{library['internal_api']} {library['version']} ({library['num_threads']} threads)"
        for library in blas_libraries().info()
    ]
    print(f"BLAS: {', '.join(libraries) or 'none that threadpoolctl controls'}")
