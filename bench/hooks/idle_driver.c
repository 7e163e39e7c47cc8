// A driver that does nothing but count its calls, so that all the time that hkc adds to a call shows.
#include <stdint.h>
#include <stdlib.h>

#pragma GCC visibility push(default)

uint64_t idle_driver_calls;
uint64_t idle_driver_variant_launches;

static int done(void) {
  ++idle_driver_calls;
  return 0;
}

static int give(void** handle) {
  static uintptr_t next = 0x100000;
  *handle = (void*)(next += 0x100000);
  return done();
}

static int answer(int* to, int value) {
  *to = value;
  return done();
}

#define DOES_NOTHING(name) \
  int name(void) { return done(); }
#define GIVES_HANDLE(name) \
  int name(void** handle) { return give(handle); }

// clang-format off
DOES_NOTHING(cuInit) DOES_NOTHING(cuCheckpointProcessLock) DOES_NOTHING(cuThreadExchangeStreamCaptureMode)
DOES_NOTHING(cuCtxSetCurrent) DOES_NOTHING(cuCtxPushCurrent_v2) DOES_NOTHING(cuCtxPopCurrent_v2)
DOES_NOTHING(cuCtxSynchronize) DOES_NOTHING(cuStreamSynchronize) DOES_NOTHING(cuStreamQuery)
DOES_NOTHING(cuStreamWaitEvent) DOES_NOTHING(cuEventRecord) DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuMemcpyHtoDAsync_v2) DOES_NOTHING(cuMemcpyDtoDAsync_v2) DOES_NOTHING(cuMemsetD8Async)
DOES_NOTHING(cuMemFree_v2) DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuStreamDestroy_v2)
GIVES_HANDLE(cuStreamCreate) GIVES_HANDLE(cuEventCreate) GIVES_HANDLE(cuMemAlloc_v2)
GIVES_HANDLE(cuModuleLoadData) GIVES_HANDLE(cuModuleLoadDataEx)
    // clang-format on

    int cuDriverGetVersion(int* version) {
  return answer(version, 13000);
}
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDeviceGetName(char* name) {
  *name = '\0';
  return done();
}
int cuCtxGetDevice(int* device) { return answer(device, 0); }

int cuCtxGetCurrent(void** context) {
  *context = &idle_driver_calls;
  return done();
}

int cuStreamGetCtx(void* stream, void** context) { return stream == NULL ? 1 : cuCtxGetCurrent(context); }
int cuStreamGetFlags(void* stream, int* flags) { return answer(flags, stream != NULL); }

int cuDeviceGetAttribute(int* value, int attribute) {
  enum { kMajor = 75, kMinor = 76, kMps = 133 };
  return answer(value, attribute == kMajor ? 8 : attribute == kMinor || attribute == kMps ? 0 : 2048);
}

int cuFuncGetAttribute(int* value, int attribute) {
  enum { kMaxThreads = 0, kRegisters = 4, kTarget = 5 };
  return answer(value, attribute == kMaxThreads  ? 1024
                       : attribute == kRegisters ? 32
                       : attribute == kTarget    ? 80
                                                 : 0);
}

int cuModuleGetFunction(void** function, void* module) {
  *function = (char*)module + 1;
  return done();
}

// Those of the program's kernel.
int cuFuncGetParamInfo(void* function, size_t index, size_t* offset, size_t* size) {
  static const size_t kOffsets[] = {0, 8, 16, 20, 24};
  if (function == NULL || index >= 4) return 1;
  *offset = kOffsets[index];
  *size = kOffsets[index + 1] - *offset;
  return done();
}

int cuMemHostAlloc(void** memory, size_t size) {
  *memory = malloc(size);
  return done();
}

int cuMemHostGetDevicePointer_v2(void** device, void* host) {
  *device = host;
  return done();
}

// Set by the program: any other function is a variant.
void* idle_driver_original;

int cuLaunchKernel(void* function) {
  idle_driver_variant_launches += function != idle_driver_original;
  return done();
}
