// cuda.h, in the mode that declares every version of each call under its own name. That checks the driver's
// definitions, and gives the runtime the type of whichever version it asks for.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
