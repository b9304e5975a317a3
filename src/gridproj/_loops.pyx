# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Loops over arrays of any dtype. Values only move, so each comes as unsigned words of its width."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


def move_pixels(const word[:, :, :] source, word[:, :, :] target, const int32_t[:, ::1] idx,
                bint to_image):
    """Copies between an (H, W, c) image and an (n, 1, c) list of values, in either direction.

    Returns the first row of `idx` that lies outside the image, or -1.
    """
    cdef size_t height = target.shape[0] if to_image else source.shape[0]
    cdef size_t width = target.shape[1] if to_image else source.shape[1]
    cdef Py_ssize_t i, c, row, column, outside = -1
    with nogil:
        for i in range(idx.shape[0]):
            row, column = idx[i, 0], idx[i, 1]
            if <size_t>row >= height or <size_t>column >= width:
                outside = i
                break
            if to_image:
                for c in range(source.shape[2]):
                    target[row, column, c] = source[i, 0, c]
            else:
                for c in range(source.shape[2]):
                    target[i, 0, c] = source[row, column, c]
    return outside
