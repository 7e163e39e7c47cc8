// Advice that the device and the process both give when their part of an image can't be written.
#pragma once

#include "src/base/error.h"
#include "src/base/settings/settings.h"

namespace hkc::checkpoint {

// Says what the user can do about a failure to write an image, unless the error says so already.
inline Error with_disk_advice(const Error& error) {
  if (!error.advice.empty()) return error;
  if (error.os_error == EFBIG)
    return error.advise(
        fmt::format("raise the job's 'ulimit -f', or the largest size of a file in {}", settings().dir));
  const bool full = error.os_error == ENOSPC || error.os_error == EDQUOT;
  return error.advise(
      fmt::format("{} {}, and ask again", full ? "make room in" : "check the memory and", settings().dir));
}

}  // namespace hkc::checkpoint
