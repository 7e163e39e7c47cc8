// The part of a supervised job's piped input that a restart may need again. It lies in a file without a name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/base/file.h"

namespace hkc::jobs {

// Offsets count from the start of the input.
class InputLog {
 public:
  InputLog(std::string folder, uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  uint64_t begin() const { return begin_; }
  uint64_t end() const { return end_; }

  // If there is no room for them, everything up to their end is forgotten.
  void append(std::string_view bytes);
  // Some of the bytes from `offset` on, which lies from begin() to before end(). fail()s on an error.
  std::string read(uint64_t offset) const;
  void forget_before(uint64_t offset);

 private:
  bool store(std::string_view bytes);

  const std::string folder_;
  const uint64_t limit_;
  Fd file_;
  uint64_t file_begin_ = 0;  // The offset of the file's first byte.
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
};

}  // namespace hkc::jobs
