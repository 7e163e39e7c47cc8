// Driver calls that may take long, or hang. The debug log names each before it is made, and times it.
#pragma once

#include <chrono>

#include "src/base/log.h"
#include "src/driver/driver.h"

namespace hkc::driver {

// For a step that makes the same few calls many times: `calls` names them.
class LoggedCalls {
 public:
  explicit LoggedCalls(std::string_view calls) : calls_(calls) { log_debug("calling {}", calls_); }
  LoggedCalls(const LoggedCalls&) = delete;
  LoggedCalls& operator=(const LoggedCalls&) = delete;
  ~LoggedCalls() {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
    static_cast<void>(attempt([&] { log_debug("{} took {:.6f} s{}", calls_, time.count(), result_); }));
  }

  CUresult gave(CUresult result) {
    if (log_enabled(LogLevel::debug))
      result_ = ": " + (result == CUDA_SUCCESS ? "CUDA_SUCCESS" : result_name(result));
    return result;
  }

 private:
  std::string_view calls_;
  std::string result_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace hkc::driver

// As HKC_CU(name)(...).
#define HKC_LOGGED_CU(name, ...)                                                                   \
  [&] {                                                                                            \
    ::hkc::driver::LoggedCalls logged(#name);                                                      \
    return logged.gave(                                                                            \
        ::hkc::driver::typed<decltype(::name), ::hkc::driver::Id::k_##name, true>()(__VA_ARGS__)); \
  }()
