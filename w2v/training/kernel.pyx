# distutils: sources = csrc/train/kernel.cpp
"""Links in the kernel of csrc/train/, once for all other modules."""

from w2v.runtime.kernel cimport get_kernel_level


cdef extern from "train/kernel.h" nogil:
    const Kernel* w2v_get_train_kernel(int level)


cdef const Kernel* get_kernel() except NULL:
    return w2v_get_train_kernel(get_kernel_level())
