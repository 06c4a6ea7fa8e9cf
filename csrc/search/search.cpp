// The kernel of searches, for each instruction set.

#include "search.h"

#include "../train/kernel.h"

#define BODY "search/body.h"
#include "../targets.h"

const w2v_search_kernel *w2v_search_kernel_at(int level) { return kernel_at(level); }
