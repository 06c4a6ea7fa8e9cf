"""Chooses the instruction set for the kernels of training, search and the neural layers."""

from libc.stdlib cimport getenv

import os

from w2v.errors import W2VError


cdef extern from "processor.h" nogil:
    const char** W2V_KERNEL_NAMES
    int w2v_best_level()
    void w2v_flush_denormals()


def list_supported_kernels():
    """The names of the kernels that this processor can run, best first."""
    return [W2V_KERNEL_NAMES[level].decode() for level in range(w2v_best_level(), -1, -1)]


def get_kernel_name():
    """The kernel that W2V_KERNEL names, or else the best."""
    names = list_supported_kernels()
    name = os.environ.get("W2V_KERNEL", "").lower() or names[0]
    if name not in names:
        raise W2VError(f"W2V_KERNEL is {name!r}, but this processor runs only {', '.join(names)}")
    return name


cdef int get_kernel_level() except -1:
    """The level of `get_kernel_name()`. It is cheap enough to ask for at every call of a kernel."""
    if getenv("W2V_KERNEL") == NULL:
        return w2v_best_level()
    return w2v_best_level() - list_supported_kernels().index(get_kernel_name())


cpdef void flush_denormals() noexcept nogil:
    """Make this thread treat denormal numbers, which are slow, as zero."""
    w2v_flush_denormals()


cdef extern from "<fenv.h>":
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t*)
    int fesetenv(const fenv_t*)


def call_restoring_float_mode(function, *arguments):
    """Call `function`, and then undo any `flush_denormals` on this thread."""
    cdef fenv_t environment
    fegetenv(&environment)
    try:
        function(*arguments)
    finally:
        fesetenv(&environment)
