// One whole kernel. The enclosing namespace defines LANES.

#include "../simd.h"

#include "rows.h"
#include "tile.h"

#include "logistic.h"
#include "products.h"
#include "runs.h"
#include "weighted.h"

#include "softmax.h"

#include "adagrad.h"

extern const w2v_kernel ADAGRAD;

constexpr w2v_kernel KERNEL = {
    .train_logistic = train_logistic,
    .train_block = train_block,
    .train_own_targets = train_own_targets,
    .train_shared_targets = train_shared_targets,
    .train_paths = train_paths,
    .train_softmax = train_softmax,
    .gather = gather,
    .scatter = scatter,
    .prefetch_rows = prefetch_rows,
    .gather_run = gather_run,
    .scatter_run = scatter_run,
    .gather_weighted = gather_weighted,
    .scatter_weighted = scatter_weighted,
    .merge = merge,
    .compute_dots = compute_dots,
    .combine = combine,
    .apply_adagrad = apply_adagrad,
    .adagrad = &ADAGRAD,
};

constexpr w2v_kernel ADAGRAD = make_adagrad_kernel(KERNEL);
