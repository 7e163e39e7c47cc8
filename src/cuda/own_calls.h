// Scopes for the driver calls that hkc makes on an app's thread, so that the app can't tell.
#pragma once

#include "src/driver/driver.h"

namespace hkc::cuda {

// A query or an allocation would otherwise invalidate a stream capture that another thread has begun.
class RelaxedCapture {
 public:
  RelaxedCapture() { HKC_CU(cuThreadExchangeStreamCaptureMode)(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { HKC_CU(cuThreadExchangeStreamCaptureMode)(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Makes `context` current, with relaxed capture.
class InContext {
 public:
  explicit InContext(CUcontext context) : pushed_(HKC_CU(cuCtxPushCurrent_v2)(context)) {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext popped = nullptr;
    if (pushed_ == CUDA_SUCCESS) HKC_CU(cuCtxPopCurrent_v2)(&popped);
  }

  // Unless this is success, a call would reach some other context.
  CUresult result() const { return pushed_; }

 private:
  RelaxedCapture relaxed_;
  CUresult pushed_;
};

// `call`, which returns a CUresult, made in `context`.
template <class Call>
CUresult call_in(CUcontext context, Call&& call) {
  const InContext scope(context);
  return scope.result() != CUDA_SUCCESS ? scope.result() : call();
}

}  // namespace hkc::cuda
