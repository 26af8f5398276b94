"""The inline losses of loss.pxd, applied to whole arrays."""

from cython cimport floating

from loss cimport Loss, loss_curvatures, loss_values, loss_weights, read_loss


def evaluate(loss, str quantity, const floating[::1] r, floating[::1] out):
    """Write the "value", "weight" or "curvature" of each residual to `out`."""
    cdef Loss parameters = read_loss(loss)
    cdef Py_ssize_t n = min(r.shape[0], out.shape[0])
    cdef bint value = quantity == "value", weight = quantity == "weight"
    if n == 0:
        return
    with nogil:
        if value:
            loss_values(&parameters, &r[0], &out[0], n)
        elif weight:
            loss_weights(&parameters, &r[0], &out[0], n)
        else:
            loss_curvatures(&parameters, &r[0], &out[0], n)
