// The kernel of the neural layers, for each instruction set.

#include "neural.h"

#include "../train/kernel.h"

#define BODY "neural/body.h"
#include "../targets.h"

const w2v_neural_kernel *w2v_get_neural_kernel(int level) { return kernel_at(level); }
