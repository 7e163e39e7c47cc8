#include "src/cuda/submit/stand_in.h"

#include "src/cuda/own_calls.h"
#include "src/cuda/submit/completion.h"

namespace hkc::cuda {

void retarget(const Stream& stream, driver::Call& call) {
  if (stream.is_diverted() && call.has(arg::stream)) call.set(arg::stream, stream.stand_in());
}

// The stand-in goes on from the stream's last marker.
bool divert(DeviceLock& lock, Stream& stream) {
  if (stream.is_reachable()) return true;
  Markers& markers = stream.markers();
  if (stream.timeline().is_submitting() || markers.readers().any() || !stream.is_marked_to_end())
    return false;
  const UseCount::Use reading = markers.readers().enter();
  CUevent end = stream.is_busy() ? markers[markers.size() - 1].event : nullptr;
  CUstream stand_in = stream.stand_in();
  const CUresult result = lock.in_driver([&] {
    const CUresult created =
        stand_in != nullptr ? CUDA_SUCCESS : HKC_CU(cuStreamCreate)(&stand_in, CU_STREAM_DEFAULT);
    return created != CUDA_SUCCESS || end == nullptr ? created : HKC_CU(cuStreamWaitEvent)(stand_in, end, 0);
  });
  stream.set_stand_in(stand_in);
  stream.set_diverted(result == CUDA_SUCCESS);
  return stream.is_diverted();
}

// It does not wait for the stand-in, whose work may be waiting for this thread.
void end_diversion(DeviceLock& lock, Stream& stream) {
  if (!stream.is_diverted()) return;
  stream.fence_all();
  lock.in_driver([stand_in = stream.stand_in()] {
    const RelaxedCapture relaxed;
    CUevent end = nullptr;
    if (HKC_CU(cuEventCreate)(&end, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS ||
        HKC_CU(cuEventRecord)(end, stand_in) != CUDA_SUCCESS ||
        HKC_CU(cuStreamWaitEvent)(CU_STREAM_PER_THREAD, end, 0) != CUDA_SUCCESS) {
      HKC_CU(cuStreamSynchronize)(stand_in);
    }
    if (end != nullptr) HKC_CU(cuEventDestroy_v2)(end);
  });
  stream.set_diverted(false);
  if (stream.may_wait()) mark_to_end(lock, stream);
}

}  // namespace hkc::cuda
