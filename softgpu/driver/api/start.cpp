// Initialisation, look-up of entry points, and error names.
#include <pthread.h>
#include <unistd.h>

#include <utility>

#include "softgpu/common/error_text.h"
#include "softgpu/driver/core/context.h"
#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/machine/attachment.h"
#include "softgpu/driver/work/meter.h"
#include "softgpu/driver/work/scheduler.h"

namespace softgpu::driver {
namespace {

void make_devices() {
  const Machine& machine = controls().machine;
  for (uint64_t ordinal = 0; ordinal < machine.devices; ++ordinal) {
    Device& device = devices().emplace_back(Device{static_cast<CUdevice>(ordinal), machine.uuid(ordinal)});
    device.used_bytes = controls().own_memory;
    device.primary = publish_context();
    device.primary->device = &device;
  }
}

void check_names_a_call(std::string_view control, const std::string& name) {
  if (Entry::find(name.substr(0, name.find('_')), INT32_MAX, false) != nullptr) return;
  refuse(CUDA_ERROR_INVALID_VALUE, std::string(control) + ": this driver has no call named " + name);
}

void check_controls() {
  if (!controls().problem.empty()) refuse(CUDA_ERROR_INVALID_VALUE, controls().problem);
  for (const FailingCall& failing : controls().failing_calls) {
    if (failing.name != "*" && failing.name != "+") check_names_a_call("SOFTGPU_FAIL", failing.name);
  }
  if (!controls().hanging_call.empty()) check_names_a_call("SOFTGPU_HANG", controls().hanging_call);
  if (controls().own_memory > controls().machine.memory)
    refuse(CUDA_ERROR_INVALID_VALUE, "SOFTGPU_OWN_MEMORY: this is more than a device has");
  const std::string& folder = controls().restored_folder;
  if (!folder.empty() && access((folder + "/").c_str(), W_OK) != 0)
    refuse(CUDA_ERROR_INVALID_VALUE, "SOFTGPU_RESTORED_DIR: can't write to the folder " + folder);
}

[[gnu::destructor]] void report_at_exit() {
  if (gate().initialised && !gate().forked && controls().stats) report_totals();
}

const ErrorTexts::Text& text_of(CUresult code, const char** result) {
  static const auto* const texts = new ErrorTexts("CUDA_ERROR_", {
#include "error_names.inc"
#include "softgpu/driver/context_life.h"
                                                                 });
  given(result) = nullptr;
  return given(texts->find(code));
}

}  // namespace

SOFTGPU_OPEN_CALL(cuInit, 2000, unsigned flags) {
  require(flags == 0);
  if (gate().initialised) return;
  check_controls();
  require(controls().machine.devices > 0, CUDA_ERROR_NO_DEVICE);
  open_channels();
  attach_devices();
  start_device_thread();
  make_devices();
  pthread_atfork(nullptr, nullptr, [] { gate().forked = true; });
  gate().initialised = true;
}

SOFTGPU_OPEN_CALL(cuDriverGetVersion, 2020, int* version) {
  given(version) = static_cast<int>(controls().machine.driver_version);
}

SOFTGPU_OPEN_CALL(cuGetProcAddress_v2, 12000, const char* name, void** address, int version, cuuint64_t flags,
                  CUdriverProcAddressQueryResult* status) {
  const int newest = static_cast<int>(controls().machine.driver_version);
  require(name != nullptr && version <= newest);
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  const Entry* entry = Entry::find(name, version, per_thread);
  given(address) = entry != nullptr ? entry->address() : nullptr;
  if (entry != nullptr) return offer(status, CU_GET_PROC_ADDRESS_SUCCESS);
  offer(status, Entry::find(name, newest, per_thread) != nullptr ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                                                                 : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

SOFTGPU_OPEN_CALL(cuGetProcAddress, 11030, const char* name, void** address, int version, cuuint64_t flags) {
  body_cuGetProcAddress_v2(name, address, version, flags, nullptr);
  require(*address, CUDA_ERROR_NOT_FOUND);
}

SOFTGPU_OPEN_CALL(cuGetExportTable, 3000, const void** table, const CUuuid*) {
  static bool told = false;
  offer(table, nullptr);
  if (!std::exchange(told, true)) {
    say("this program asks for a private table of the driver. NVRTC and nvJitLink do without, but NVIDIA's "
        "own "
        "CUDA runtime does not; for that, build it with `nvcc -cudart shared`");
  }
  refuse(CUDA_ERROR_NOT_SUPPORTED);
}

SOFTGPU_OPEN_CALL(cuGetErrorName, 6000, CUresult code, const char** name) {
  *name = text_of(code, name).name;
}

SOFTGPU_OPEN_CALL(cuGetErrorString, 6000, CUresult code, const char** phrase) {
  *phrase = text_of(code, phrase).phrase.c_str();
}

}  // namespace softgpu::driver
