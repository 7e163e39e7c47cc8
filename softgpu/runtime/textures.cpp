#include "softgpu/runtime/textures.h"

#include <algorithm>

#include "softgpu/runtime/registry.h"

namespace softgpu::runtime {
namespace {

struct Format {
  CUarray_format format;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr Format kFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
    {CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
    {CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
    {CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
    {CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
    {CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32},
};

CUarray_format format_of(const cudaChannelFormatDesc& channels) {
  const Format* found = std::ranges::find_if(
      kFormats, [&](const Format& each) { return each.kind == channels.f && each.bits == channels.x; });
  require(found != std::end(kFormats), cudaErrorInvalidChannelDescriptor);
  return found->format;
}

unsigned count_of(const cudaChannelFormatDesc& channels) {
  return 1 + (channels.y != 0) + (channels.z != 0) + (channels.w != 0);
}

CUDA_RESOURCE_DESC describe(const cudaResourceDesc& resource) {
  CUDA_RESOURCE_DESC result = {static_cast<CUresourcetype>(resource.resType)};
  if (resource.resType == cudaResourceTypeLinear) {
    const auto& linear = resource.res.linear;
    result.res.linear = {convert<CUdeviceptr>(linear.devPtr), format_of(linear.desc), count_of(linear.desc),
                         linear.sizeInBytes};
  } else if (resource.resType == cudaResourceTypePitch2D) {
    const auto& rows = resource.res.pitch2D;
    result.res.pitch2D = {convert<CUdeviceptr>(rows.devPtr),
                          format_of(rows.desc),
                          count_of(rows.desc),
                          rows.width,
                          rows.height,
                          rows.pitchInBytes};
  } else {
    result.res.array.hArray = convert<CUarray>(resource.res.array.array);
  }
  return result;
}

CUDA_TEXTURE_DESC describe(const cudaTextureDesc& texture) {
  CUDA_TEXTURE_DESC result = {};
  std::ranges::transform(texture.addressMode, result.addressMode,
                         convert<CUaddress_mode, cudaTextureAddressMode>);
  std::ranges::copy(texture.borderColor, result.borderColor);
  result.filterMode = static_cast<CUfilter_mode>(texture.filterMode);
  if (texture.readMode == cudaReadModeElementType) result.flags |= CU_TRSF_READ_AS_INTEGER;
  if (texture.normalizedCoords != 0) result.flags |= CU_TRSF_NORMALIZED_COORDINATES;
  return result;
}

}  // namespace

CUDA_ARRAY3D_DESCRIPTOR shape_of(cudaArray_const_t array) {
  start_driver();
  CUDA_ARRAY3D_DESCRIPTOR shape;
  DRIVER(cuArray3DGetDescriptor, 3020)(&shape, array);
  return shape;
}

cudaChannelFormatDesc channels_of(cudaArray_const_t array) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(array);
  const Format* found = std::ranges::find(kFormats, shape.Format, &Format::format);
  require(found != std::end(kFormats), cudaErrorInvalidChannelDescriptor);
  const auto bits = [&](unsigned channel) { return channel < shape.NumChannels ? found->bits : 0; };
  return {bits(0), bits(1), bits(2), bits(3), found->kind};
}

SOFTGPU_VISIBLE cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

SOFTGPU_CALL(cudaGetChannelDesc, cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  given(channels) = channels_of(array);
}

SOFTGPU_CALL(cudaArrayGetInfo, cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags,
             cudaArray_t array) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(array);
  if (channels != nullptr) *channels = channels_of(array);
  if (extent != nullptr) *extent = {shape.Width, shape.Height, shape.Depth};
  if (flags != nullptr) *flags = shape.Flags;
}

SOFTGPU_CALL(cudaMalloc3DArray, cudaArray_t* array, const cudaChannelFormatDesc* channels, cudaExtent extent,
             unsigned flags) {
  use_context();
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      extent.width, extent.height, extent.depth, format_of(given(channels)), count_of(*channels), flags};
  DRIVER(cuArray3DCreate, 3020)(array, &shape);
}

SOFTGPU_CALL(cudaMallocArray, cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width,
             size_t height, unsigned flags) {
  body_cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

SOFTGPU_CALL(cudaFreeArray, cudaArray_t array) {
  use_context();
  if (array != nullptr) DRIVER(cuArrayDestroy, 2000)(array);
}

SOFTGPU_CALL(cudaCreateTextureObject, cudaTextureObject_t* texture, const cudaResourceDesc* resource,
             const cudaTextureDesc* description, const cudaResourceViewDesc* view) {
  use_context();
  const CUDA_RESOURCE_DESC texels = describe(given(resource));
  const CUDA_TEXTURE_DESC sampling = describe(given(description));
  DRIVER(cuTexObjectCreate, 5000)(texture, &texels, &sampling, view);
}

}  // namespace softgpu::runtime
