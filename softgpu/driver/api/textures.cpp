// Arrays and texture objects.
#include <algorithm>

#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/array.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

Texture texel_format(CUarray_format format, unsigned channels) {
  require(channels == 1 || channels == 2 || channels == 4);
  const auto of = [&](Texture::Format kind, uint32_t bytes) {
    return Texture{.format = kind, .channel_bytes = bytes, .channels = channels};
  };
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8: return of(Texture::Format::kUnsigned, 1);
    case CU_AD_FORMAT_UNSIGNED_INT16: return of(Texture::Format::kUnsigned, 2);
    case CU_AD_FORMAT_UNSIGNED_INT32: return of(Texture::Format::kUnsigned, 4);
    case CU_AD_FORMAT_SIGNED_INT8: return of(Texture::Format::kSigned, 1);
    case CU_AD_FORMAT_SIGNED_INT16: return of(Texture::Format::kSigned, 2);
    case CU_AD_FORMAT_SIGNED_INT32: return of(Texture::Format::kSigned, 4);
    case CU_AD_FORMAT_HALF: return of(Texture::Format::kFloat, 2);
    case CU_AD_FORMAT_FLOAT: return of(Texture::Format::kFloat, 4);
    default: refuse(CUDA_ERROR_NOT_SUPPORTED, "this array format is not modelled");
  }
}

uint64_t texel_bytes(const Texture& texels) { return uint64_t{texels.channel_bytes} * texels.channels; }

Texture texels_of(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) return lookup<Array>(resource.res.array.hArray)->texels;
  Texture texels;
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& linear = resource.res.linear;
    texels = texel_format(linear.format, linear.numChannels);
    texels.address = linear.devPtr;
    texels.width = linear.sizeInBytes / texel_bytes(texels);
    texels.pitch = linear.sizeInBytes;
  } else {
    require(resource.resType == CU_RESOURCE_TYPE_PITCH2D, CUDA_ERROR_NOT_SUPPORTED);
    const auto& pitched = resource.res.pitch2D;
    texels = texel_format(pitched.format, pitched.numChannels);
    texels.address = pitched.devPtr;
    texels.width = pitched.width;
    texels.height = pitched.height;
    texels.pitch = pitched.pitchInBytes;
  }
  require(texels.address % kAllocationAlignment == 0 && find_allocation(texels.address) != nullptr);
  return texels;
}

std::shared_ptr<TextureObject> texture_at(CUtexObject handle) {
  return lookup<TextureObject>(reinterpret_cast<void*>(handle), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace

SOFTGPU_CALL(cuArray3DCreate_v2, 3020, CUarray* handle, const CUDA_ARRAY3D_DESCRIPTOR* description) {
  constexpr size_t kLongestSide = 1 << 16;
  const auto context = current_context();
  require(handle != nullptr && given(description).Width > 0);
  require(std::max({description->Width, description->Height, description->Depth}) <= kLongestSide);
  Texture texels = texel_format(description->Format, description->NumChannels);
  texels.width = description->Width;
  texels.height = std::max<size_t>(description->Height, 1);
  texels.depth = std::max<size_t>(description->Depth, 1);
  texels.pitch = texels.width * texel_bytes(texels);
  prepare_to_allocate(*context);
  texels.address =
      allocate_on_device(*context, texels.pitch * texels.height * texels.depth, MemoryKind::kArray).base;
  const auto array = publish<Array>(context);
  array->description = *description;
  array->texels = texels;
  *handle = handle_of(array);
}

SOFTGPU_CALL(cuArrayCreate_v2, 3020, CUarray* handle, const CUDA_ARRAY_DESCRIPTOR* flat) {
  const CUDA_ARRAY3D_DESCRIPTOR description{given(flat).Width, flat->Height, 0, flat->Format,
                                            flat->NumChannels};
  body_cuArray3DCreate_v2(handle, &description);
}

SOFTGPU_CALL(cuArray3DGetDescriptor_v2, 3020, CUDA_ARRAY3D_DESCRIPTOR* description, CUarray array) {
  given(description) = lookup<Array>(array)->description;
}

SOFTGPU_CALL(cuArrayGetDescriptor_v2, 3020, CUDA_ARRAY_DESCRIPTOR* flat, CUarray array) {
  const CUDA_ARRAY3D_DESCRIPTOR description = lookup<Array>(array)->description;
  given(flat) = {description.Width, description.Height, description.Format, description.NumChannels};
}

SOFTGPU_CALL(cuArrayDestroy, 2000, CUarray handle) {
  const auto array = lookup<Array>(handle);
  prepare_to_free(*array->context);
  remove_allocation(array->texels.address);
  withdraw(*array);
}

SOFTGPU_CALL(cuTexObjectCreate, 5000, CUtexObject* handle, const CUDA_RESOURCE_DESC* resource,
             const CUDA_TEXTURE_DESC* description, const CUDA_RESOURCE_VIEW_DESC* view) {
  require(handle != nullptr && description != nullptr);
  require(view == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  Texture texture = texels_of(given(resource));
  std::ranges::transform(description->addressMode, texture.address_mode.begin(),
                         [](CUaddress_mode mode) { return static_cast<Texture::AddressMode>(mode); });
  std::ranges::copy(description->borderColor, texture.border.begin());
  texture.linear_filter = description->filterMode == CU_TR_FILTER_MODE_LINEAR;
  texture.normalized_coordinates = (description->flags & CU_TRSF_NORMALIZED_COORDINATES) != 0;
  texture.read_as_integer = (description->flags & CU_TRSF_READ_AS_INTEGER) != 0;

  const auto object = publish<TextureObject>(current_context());
  object->texture = texture;
  object->resource = *resource;
  object->description = *description;
  *handle = reinterpret_cast<CUtexObject>(object.get());
}

SOFTGPU_CALL(cuTexObjectDestroy, 5000, CUtexObject handle) {
  if (handle == 0) return;
  withdraw(*texture_at(handle));
  address_space_changed();
}

SOFTGPU_CALL(cuTexObjectGetResourceDesc, 5000, CUDA_RESOURCE_DESC* resource, CUtexObject texture) {
  given(resource) = texture_at(texture)->resource;
}

SOFTGPU_CALL(cuTexObjectGetTextureDesc, 5000, CUDA_TEXTURE_DESC* description, CUtexObject texture) {
  given(description) = texture_at(texture)->description;
}

}  // namespace softgpu::driver
