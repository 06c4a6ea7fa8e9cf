// The instruction sets that this processor runs, and its floating-point mode.
#pragma once

#include <stdint.h>

#if defined(__x86_64__) && !defined(W2V_PORTABLE_LANES)
#define HAS_WIDE_KERNELS
static const char *const W2V_KERNEL_NAMES[] = {"sse2", "avx2", "avx512"};
#elif defined(__aarch64__) && !defined(W2V_PORTABLE_LANES)
static const char *const W2V_KERNEL_NAMES[] = {"neon"};
#else
static const char *const W2V_KERNEL_NAMES[] = {"portable"};
#endif

// Returns the highest level that the processor supports: an index into W2V_KERNEL_NAMES.
static inline int w2v_best_level(void) {
#ifdef HAS_WIDE_KERNELS
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    if (has_avx2) return has_avx512 ? 2 : 1;
#endif
    return 0;
}

// Makes the calling thread treat denormal numbers, which are slow, as zero.
static inline void w2v_flush_denormals(void) {
#if defined(__x86_64__)
    constexpr unsigned FLUSH_RESULTS = 1 << 15, FLUSH_OPERANDS = 1 << 6;
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSH_RESULTS | FLUSH_OPERANDS);
#elif defined(__aarch64__)
    constexpr uint64_t FLUSH = 1 << 24;
    uint64_t control;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | FLUSH));
#endif
}
