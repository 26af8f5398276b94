"""The part of an interior-point step that treats each term |t| of an objective on its own.

A term is t = u - v, with u, v > 0, and has a multiplier a in (-1, 1). Newton's step aims at
u * (1 - a) = aim_u * (1 - a) and v * (1 + a) = aim_v * (1 + a). `state` has a row for each of
these, and a column for each term.
"""

from elementary cimport absolute

import numpy as np

# BELOW is 1 - a and ABOVE is 1 + a: each is kept, since either may be tiny.
cdef enum:
    U, V, BELOW, ABOVE, WEIGHT, CURVATURE, TARGET, AIM_U, AIM_V, STEP_U, STEP_V, STEP_A, N_ROWS

cdef double TO_BOUNDARY = 0.9995


def begin(const double[::1] terms, const double[::1] weights, double typical):
    """The state in which u and v exceed their least values by `typical`, and a is 0."""
    array = np.ones((N_ROWS, terms.shape[0]))
    cdef double[:, ::1] state = array
    cdef Py_ssize_t i
    for i in range(terms.shape[0]):
        state[U, i], state[V, i] = max(terms[i], 0.0) + typical, max(-terms[i], 0.0) + typical
        state[WEIGHT, i] = weights[i]
    return array


cdef double _gap(const double[:, ::1] state, double primal, double dual) noexcept:
    # The duality gap after steps of these lengths.
    cdef double gap = 0, da
    cdef Py_ssize_t i
    for i in range(state.shape[1]):
        da = dual * state[STEP_A, i]
        gap += state[WEIGHT, i] * (
            (state[U, i] + primal * state[STEP_U, i]) * (state[BELOW, i] - da)
            + (state[V, i] + primal * state[STEP_V, i]) * (state[ABOVE, i] + da))
    return gap


def linearise(double[:, ::1] state, const double[::1] terms):
    """Aim at a gap of 0. Returns the gap, the sum of w * |t|, and the weights of the Hessian."""
    array = np.empty(terms.shape[0])
    cdef double[::1] hessian = array
    cdef double objective = 0
    cdef Py_ssize_t i
    for i in range(terms.shape[0]):
        state[CURVATURE, i] = 1 / (state[U, i] / state[BELOW, i] + state[V, i] / state[ABOVE, i])
        hessian[i] = state[WEIGHT, i] * state[CURVATURE, i]
        state[TARGET, i], state[AIM_U, i], state[AIM_V, i] = terms[i], 0, 0
        objective += state[WEIGHT, i] * absolute(terms[i])
    return _gap(state, 0, 0), objective, array


def pulls(const double[:, ::1] state):
    """The vector whose product with the design is the right side of Newton's equations."""
    array = np.empty(state.shape[1])
    cdef double[::1] out = array
    cdef Py_ssize_t i
    for i in range(state.shape[1]):
        out[i] = state[WEIGHT, i] * (state[CURVATURE, i] * state[TARGET, i]
                                     + (state[ABOVE, i] - state[BELOW, i]) / 2)
    return array


def follow(double[:, ::1] state, const double[::1] fall, bint tied):
    """Set the steps that go with this fall of the terms. Returns how far the primal and the dual
    one stay positive; the same for both if they are `tied`."""
    cdef double da, primal = TO_BOUNDARY, dual = TO_BOUNDARY
    cdef Py_ssize_t i
    for i in range(fall.shape[0]):
        da = state[STEP_A, i] = state[CURVATURE, i] * (state[TARGET, i] - fall[i])
        state[STEP_U, i] = state[AIM_U, i] - state[U, i] + state[U, i] / state[BELOW, i] * da
        state[STEP_V, i] = state[AIM_V, i] - state[V, i] - state[V, i] / state[ABOVE, i] * da
        primal = max(primal, max(-state[STEP_U, i] / state[U, i], -state[STEP_V, i] / state[V, i]))
        dual = max(dual, max(da / state[BELOW, i], -da / state[ABOVE, i]))
    if tied:
        primal = dual = max(primal, dual)
    return TO_BOUNDARY / primal, TO_BOUNDARY / dual


def correct(double[:, ::1] state, double primal, double dual, double gap, double total_weight):
    """Mehrotra's aim: a mean product that is smaller the further the last steps would have gone."""
    cdef double share = _gap(state, primal, dual) / gap
    cdef double mu = share * share * share * gap / (2 * total_weight)
    cdef Py_ssize_t i
    for i in range(state.shape[1]):
        state[AIM_U, i] = (mu + state[STEP_U, i] * state[STEP_A, i]) / state[BELOW, i]
        state[AIM_V, i] = (mu - state[STEP_V, i] * state[STEP_A, i]) / state[ABOVE, i]
        state[TARGET, i] += state[AIM_V, i] - state[AIM_U, i]


def move(double[:, ::1] state, double primal, double dual):
    cdef Py_ssize_t i
    for i in range(state.shape[1]):
        state[U, i] += primal * state[STEP_U, i]
        state[V, i] += primal * state[STEP_V, i]
        state[BELOW, i] -= dual * state[STEP_A, i]
        state[ABOVE, i] += dual * state[STEP_A, i]
