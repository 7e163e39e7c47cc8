#include "softgpu/driver/core/refusal.h"

#include <unistd.h>
#include <new>

#include <string>

#include "src/base/file.h"

namespace softgpu::driver {

void refuse(CUresult code) { throw Refusal(code); }

void refuse(CUresult code, std::string_view reason) {
  say(reason);
  refuse(code);
}

void say(std::string_view text) {
  static_cast<void>(hkc::write_all(STDERR_FILENO, "softgpu: " + std::string(text) + "\n"));
}

CUresult result_of(const std::exception& exception) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&exception)) return refusal->code;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  say(exception.what());
  return CUDA_ERROR_UNKNOWN;
}

}  // namespace softgpu::driver
