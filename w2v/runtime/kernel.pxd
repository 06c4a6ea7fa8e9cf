cdef int get_kernel_level() except -1
cpdef void flush_denormals() noexcept nogil
