#include "src/cuda/registry/context.h"

namespace hkc::cuda {

bool is_sticky(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED: return true;
    default: return false;
  }
}

CUevent Context::take_spare_event() {
  if (spare_events_.empty()) return nullptr;
  CUevent event = spare_events_.back();
  spare_events_.pop_back();
  return event;
}

void Context::note_result(CUresult result) {
  if (is_sticky(result)) fault_ = result;
}

void Context::defer(CUresult result) {
  deferred_ = result;
  note_result(result);
}

CUresult Context::answer_wait(CUresult result) {
  note_result(result);
  return result == CUDA_SUCCESS ? std::exchange(deferred_, CUDA_SUCCESS) : result;
}

}  // namespace hkc::cuda
