// The start and the end of a context, which concern its streams and its memory too.
#pragma once

#include <memory>

#include "softgpu/driver/core/context.h"

namespace softgpu::driver {

// It is not active yet.
std::shared_ptr<Context> publish_context();
void activate(Context& context);
// Waits for the context's work, then frees all that it owns.
void tear_down(Context& context);

}  // namespace softgpu::driver
