// A library that is linked to NVRTC, for a program that is not. So NVRTC is not in the global scope.
#include <nvrtc.h>

// The hook then takes the program for its caller.
extern "C" int destroy_by_tail_call(nvrtcProgram* program) { return nvrtcDestroyProgram(program); }

extern "C" int compile(nvrtcProgram* program) {
  const char* options[] = {"-arch=sm_80"};
  static char cubin[1 << 16];
  return nvrtcCreateProgram(program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr) !=
             NVRTC_SUCCESS ||
         nvrtcCompileProgram(*program, 1, options) != NVRTC_SUCCESS ||
         nvrtcGetCUBIN(*program, cubin) != NVRTC_SUCCESS;
}
