// The system calls that the restorer (restorer.S) makes, and the data that they and the app need.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "src/host/records/process.h"

namespace hkc::restore {

class Script {
 public:
  static uint64_t size_for(size_t steps, size_t data_bytes);

  // Maps the restorer at `start`.
  Script(uint64_t start, uint64_t size);

  // Returns a copy that outlives hkc-restart's memory.
  char* store(std::string_view bytes);
  template <class T>
  T* store_value(const T& value) {
    return reinterpret_cast<T*>(store({reinterpret_cast<const char*>(&value), sizeof value}));
  }

  // From now on a call that fails ends the process, with "cannot <action>". Empty: it is passed over.
  void in_order_to(std::string_view action);
  template <class... Args>
  void call(long number, Args... args) {
    steps_.push_back({number, {(uint64_t)args...}, complaint_.data(), complaint_.size()});
  }

  [[noreturn]] void run(uint64_t entry, uint32_t flags, std::string_view values);

 private:
  struct Step {
    long number;  // Less than zero ends the list.
    uint64_t arguments[6];
    const char* complaint;
    uint64_t complaint_size;
  };
  struct Finish {
    uint64_t entry;
    const host::HandOver* hand_over;
    uint64_t stack;
  };

  uint64_t start_;
  uint64_t size_;
  uint64_t used_;
  std::string_view complaint_;
  std::vector<Step> steps_;
};

// mmap at exactly `start`, where nothing may be yet.
void map_at(uint64_t start, uint64_t size, int protection, int flags, int fd = -1, uint64_t offset = 0);

}  // namespace hkc::restore
