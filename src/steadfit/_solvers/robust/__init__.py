"""Robust regression.

`solve` chooses the columns and names the results, and `fitter` runs the stages: `convex`, or
`breakdown`, `efficiency` and `shrinkage`. Those stand on `joint` and `descent`, which read the rows
only through the passes of `problem`.
"""

from steadfit._solvers.robust.fitter import Settings
from steadfit._solvers.robust.result import RobustFit
from steadfit._solvers.robust.solve import solve_robust

__all__ = ["RobustFit", "Settings", "solve_robust"]
