// CUDA arrays, which are kept as rows without padding.
#pragma once

#include <cstdint>

#include "softgpu/driver/core/object.h"
#include "softgpu/engine/texture.h"

namespace softgpu::driver {

struct Array : Object {
  CUDA_ARRAY3D_DESCRIPTOR description;
  Texture texels;  // Its address, shape and format.
};

}  // namespace softgpu::driver
