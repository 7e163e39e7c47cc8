// What the questions share: the GPU, and the driver's checkpoint of this process. Calls fail() on an error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "src/driver/driver.h"

#define HKC_MUST(name, ...) ::hkc::driver::check(HKC_CU(name)(__VA_ARGS__), #name)

namespace hkc::questions {

// Unbuffered, so that it survives a hang.
void say_line(const std::string& line);

template <class... Args>
void say(fmt::format_string<Args...> text, Args&&... args) {
  say_line(fmt::format(text, std::forward<Args>(args)...));
}

// Makes the first GPU's primary context current, and uses it as a program would, so that the driver has made
// the mappings and threads that it makes on demand.
void open_gpu();
CUfunction load_kernel(const std::string& ptx, const char* name);

// Whether `bytes` at `address` hold only `word`.
bool device_holds(CUdeviceptr address, size_t bytes, uint32_t word);

// Lock and Checkpoint; Restore and Unlock. The debug log names and times each call.
void suspend();
void resume();

// Ending with a restored context is reported to hang some hosts. So if there is one this suspends first, or
// else waits for ever.
[[noreturn]] void leave(int status);

template <class Body>
double milliseconds_of(Body&& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace hkc::questions
