// Watches NVIDIA's compilers make cubins, and keeps the PTX of each (src/cache/kept_ptx.h). The program gets
// what the compiler gives, unchanged. Whatever goes wrong here only leaves a cubin without its PTX.
#pragma once

#include <array>
#include <cstdint>

namespace hkc::jit {

// No function of NVRTC or nvJitLink that is watched takes more, and each takes only integers and pointers.
using Words = std::array<uintptr_t, 5>;

// These call `real`, which is that function of some copy of the library, and return its result.
using Watcher = int (*)(void* real, const Words& arguments);

int watch_compile_program(void* real, const Words& arguments);
int watch_get_cubin(void* real, const Words& arguments);
int watch_destroy_program(void* real, const Words& arguments);

int watch_create_link(void* real, const Words& arguments);
int watch_add_data(void* real, const Words& arguments);
int watch_add_file(void* real, const Words& arguments);
int watch_get_linked_cubin(void* real, const Words& arguments);
int watch_destroy_link(void* real, const Words& arguments);

// For the start of a process that is ptxas, as Triton, pycuda and XLA run it.
void watch_own_assembly(char** argv);

}  // namespace hkc::jit
