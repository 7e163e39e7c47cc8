// Questions about devices.
#include <cstdio>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/core/device.h"
#include "softgpu/driver/entry.h"

namespace softgpu::driver {

SOFTGPU_CALL(cuDeviceGetCount, 2000, int* count) { given(count) = static_cast<int>(devices().size()); }

SOFTGPU_CALL(cuDeviceGet, 2000, CUdevice* device, int ordinal) { given(device) = device_at(ordinal).ordinal; }

SOFTGPU_CALL(cuDeviceGetName, 2000, char* name, int size, CUdevice device) {
  device_at(device);
  require(name != nullptr && size > 0);
  std::snprintf(name, size, "%s", controls().machine.name.c_str());
}

SOFTGPU_CALL(cuDeviceGetUuid_v2, 11040, CUuuid* uuid, CUdevice device) {
  given(uuid) = device_at(device).uuid;
}
SOFTGPU_CALL(cuDeviceGetUuid, 9020, CUuuid* uuid, CUdevice device) { body_cuDeviceGetUuid_v2(uuid, device); }

SOFTGPU_CALL(cuDeviceTotalMem_v2, 3020, size_t* bytes, CUdevice device) {
  device_at(device);
  given(bytes) = controls().machine.memory;
}

SOFTGPU_CALL(cuDeviceGetAttribute, 2000, int* value, CUdevice_attribute attribute, CUdevice device) {
  given(value) = device_attribute(device_at(device), attribute);
}

SOFTGPU_CALL(cuDeviceComputeCapability, 2000, int* major, int* minor, CUdevice device) {
  body_cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  body_cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

SOFTGPU_CALL(cuDeviceGetPCIBusId, 4010, char* text, int size, CUdevice device) {
  require(text != nullptr && size > 0);
  std::snprintf(text, size, "0000:%02X:00.0",
                device_attribute(device_at(device), CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
}

SOFTGPU_CALL(cuDeviceCanAccessPeer, 4000, int* can, CUdevice device, CUdevice peer) {
  given(can) = &device_at(device) != &device_at(peer) ? 1 : 0;
}

SOFTGPU_CALL(cuDeviceGetP2PAttribute, 8000, int* value, CUdevice_P2PAttribute attribute, CUdevice from,
             CUdevice to) {
  require(&device_at(from) != &device_at(to), CUDA_ERROR_INVALID_DEVICE);
  given(value) = attribute == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED ||
                 attribute == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
}

}  // namespace softgpu::driver
