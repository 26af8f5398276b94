"""Non-negative factorisation X ≈ W @ H.T. Both factors are C-ordered, with a component a column.

Solvers work on X divided by a power of four, and on factors divided by its root.
"""
