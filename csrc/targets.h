// Compiles the header BODY, which defines a table KERNEL, once for each instruction set.

#include <type_traits>
#include <utility>

#include "processor.h"

#define PRAGMA(words) _Pragma(#words)
#ifdef __clang__
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

// x86 compilers would fold one load into each of its uses, and so load it many times.
#ifdef HAS_WIDE_KERNELS
#define KEEP_IN_REGISTER(vector) asm("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)0
#endif

namespace baseline {
#if defined(W2V_PORTABLE_LANES)
// For tests: the shape of a wider kernel, on whatever instructions the build has.
constexpr int LANES = W2V_PORTABLE_LANES, REGISTERS = 32;
#elif defined(__aarch64__)
constexpr int LANES = 4, REGISTERS = 32;
#else
constexpr int LANES = 4, REGISTERS = 16;
#endif
#include BODY
}  // namespace baseline

#ifdef HAS_WIDE_KERNELS
// Haswell, which has AVX2 but no prefetch for writing, skips that instruction.
BEGIN_TARGET("avx2,fma,prfchw")
namespace avx2 {
constexpr int LANES = 8, REGISTERS = 16;
#include BODY
}  // namespace avx2
END_TARGET

BEGIN_TARGET("avx2,fma,prfchw,avx512f,avx512dq,avx512vl")
namespace avx512 {
constexpr int LANES = 16, REGISTERS = 32;
#include BODY
}  // namespace avx512
END_TARGET
#endif

// `level` is at most w2v_best_level().
static decltype(&baseline::KERNEL) kernel_at(int level) {
#ifdef HAS_WIDE_KERNELS
    if (level > 0) return level == 2 ? &avx512::KERNEL : &avx2::KERNEL;
#endif
    return &baseline::KERNEL;
}
