from libc.stdint cimport int32_t, uint8_t


cdef extern from "train/kernel.h" nogil:
    enum:
        LINE_FLOATS "W2V_LINE_FLOATS"
        BLOCK "W2V_BLOCK"
        PATH_NODES "W2V_PATH_NODES"

    const float ADAGRAD_FLOOR "W2V_ADAGRAD_FLOOR"

    ctypedef struct State "w2v_state":
        int lines, size
        float loss[LINE_FLOATS]

    ctypedef struct Step "w2v_step":
        float** inputs
        float** grad_targets
        float** outputs
        const uint8_t* labels
        const float* weights
        int n_inputs, n_outputs, tile_inputs
        float rate, offset, clip

    ctypedef struct Control "w2v_control":
        const float* mean_input
        const float* mean_output
        float baseline, error_sum
        int first_negative

    ctypedef struct Run "w2v_run":
        float** rows
        int radius
        float* means[BLOCK]
        float scales[BLOCK]

    ctypedef struct Weighted "w2v_weighted":
        float** rows
        float** grad_targets
        float** weights
        int left, right, n_words
        float** means
        const float* scales
        float weight_rate

    ctypedef struct Kernel "w2v_kernel":
        void (*train_logistic)(State*, const Step*) noexcept nogil
        void (*train_block)(State*, const Step*, Control*) noexcept nogil
        void (*train_own_targets)(State*, const Step*) noexcept nogil
        void (*train_shared_targets)(State*, const Step*) noexcept nogil
        void (*train_paths)(State*, const Step*, const int32_t* firsts) noexcept nogil
        void (*train_softmax)(State*, const Step*, float* scratch) noexcept nogil
        void (*gather)(State*, float** rows, int count, float scale, float* target) noexcept nogil
        void (*scatter)(State*, float** rows, int count, float scale, const float*) noexcept nogil
        void (*prefetch_rows)(State*, float** rows, int count) noexcept nogil
        void (*gather_run)(State*, const Run*) noexcept nogil
        void (*scatter_run)(State*, const Run*) noexcept nogil
        void (*gather_weighted)(State*, const Weighted*) noexcept nogil
        void (*scatter_weighted)(State*, const Weighted*) noexcept nogil
        void (*merge)(
            State*, float* target, const float* source, const float* base, float damping, float weight
        ) noexcept nogil
        void (*compute_dots)(State*, float* row, float** rows, int count, float*) noexcept nogil
        void (*combine)(State*, float** rows, int count, const float* scales, float*) noexcept nogil
        void (*apply_adagrad)(State*, float* row, float* accumulator, float* step) noexcept nogil
        const Kernel* adagrad

    void queue_prefetch "w2v_queue_prefetch"(State*, const float* row, bint is_cold)


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)


cdef enum:
    # Rows below this index are frequent enough to stay in the CPU cache.
    FIRST_COLD_ROW = 48
    # Rows are prefetched this many positions before their use, so a chunk's list of words is
    # followed by as many valid ids.
    AHEAD = 8

cdef const Kernel* get_kernel() except NULL


cdef inline void prefetch_list(const void* entry) noexcept nogil:
    """Prefetch 3 cache lines past `entry` in a per-chunk array, which row traffic evicts."""
    prefetch(<const char*>entry + 3 * LINE_FLOATS * sizeof(float))
