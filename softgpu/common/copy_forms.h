// Every kind of copy as a CUDA_MEMCPY3D, for both libraries.
#pragma once

#include <cstddef>
#include <cstdint>

#include "softgpu/common/cuda_api.h"

namespace softgpu {

// One end of a copy. `x` and `pitch` are in bytes; `height` is that of a plane.
struct CopyEnd {
  CUmemorytype type;
  uint64_t address;  // Or the array's handle.
  uint64_t x = 0;
  uint64_t y = 0;
  uint64_t z = 0;
  uint64_t pitch = 0;
  uint64_t height = 0;
};

inline CUDA_MEMCPY3D copy_between(const CopyEnd& to, const CopyEnd& from, size_t width, size_t height = 1,
                                  size_t depth = 1) {
  const auto host = [](const CopyEnd& end) {
    return end.type == CU_MEMORYTYPE_HOST ? reinterpret_cast<void*>(end.address) : nullptr;
  };
  const auto device = [](const CopyEnd& end) -> CUdeviceptr {
    return end.type == CU_MEMORYTYPE_DEVICE || end.type == CU_MEMORYTYPE_UNIFIED ? end.address : 0;
  };
  const auto array = [](const CopyEnd& end) {
    return end.type == CU_MEMORYTYPE_ARRAY ? reinterpret_cast<CUarray>(end.address) : nullptr;
  };
  return {.srcXInBytes = from.x,
          .srcY = from.y,
          .srcZ = from.z,
          .srcMemoryType = from.type,
          .srcHost = host(from),
          .srcDevice = device(from),
          .srcArray = array(from),
          .srcPitch = from.pitch,
          .srcHeight = from.height,
          .dstXInBytes = to.x,
          .dstY = to.y,
          .dstZ = to.z,
          .dstMemoryType = to.type,
          .dstHost = host(to),
          .dstDevice = device(to),
          .dstArray = array(to),
          .dstPitch = to.pitch,
          .dstHeight = to.height,
          .WidthInBytes = width,
          .Height = height,
          .Depth = depth};
}

inline uint64_t copy_address(CUmemorytype type, const void* host, CUdeviceptr device, CUarray array) {
  if (type == CU_MEMORYTYPE_HOST) return reinterpret_cast<uint64_t>(host);
  return type == CU_MEMORYTYPE_ARRAY ? reinterpret_cast<uint64_t>(array) : device;
}

// These take CUDA_MEMCPY2D, CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER.
template <class Copy>
CopyEnd source_of(const Copy& copy) {
  CopyEnd end{copy.srcMemoryType,
              copy_address(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcArray),
              copy.srcXInBytes,
              copy.srcY,
              0,
              copy.srcPitch};
  if constexpr (requires { copy.srcZ; }) {
    end.z = copy.srcZ;
    end.height = copy.srcHeight;
  }
  return end;
}

template <class Copy>
CopyEnd target_of(const Copy& copy) {
  CopyEnd end{copy.dstMemoryType,
              copy_address(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstArray),
              copy.dstXInBytes,
              copy.dstY,
              0,
              copy.dstPitch};
  if constexpr (requires { copy.dstZ; }) {
    end.z = copy.dstZ;
    end.height = copy.dstHeight;
  }
  return end;
}

}  // namespace softgpu
