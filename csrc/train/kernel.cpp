// The kernel that trains word vectors, for each instruction set.

#include "kernel.h"

#define BODY "train/body.h"
#include "../targets.h"

const w2v_kernel *w2v_get_train_kernel(int level) { return kernel_at(level); }
