// Our own copy of a launch's arguments, in the form that cuLaunchKernel takes.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "ptx-inject/rewrite.h"

namespace hkc::cuda {

inline uint32_t end_of(std::span<const ptx::Parameter> layout) {
  return layout.empty() ? 0 : layout.back().offset + layout.back().size;
}

// An array of pointers, followed by the block that they point into. It starts as zeros.
class KernelArguments {
 public:
  // `added` are the parameters that a variant takes after the original's.
  explicit KernelArguments(std::span<const ptx::Parameter> layout,
                           std::initializer_list<ptx::Parameter> added = {})
      : count_(layout.size() + added.size()),
        words_(count_ + std::max(end_of(layout), end_of(added)) / sizeof(uint64_t) + 1) {
    uint64_t* pointer = words_.data();
    for (const std::span<const ptx::Parameter> part : {layout, std::span(added)}) {
      for (const ptx::Parameter& each : part) *pointer++ = reinterpret_cast<uint64_t>(&block()[each.offset]);
    }
  }
  KernelArguments(KernelArguments&&) = default;

  void** pointers() { return reinterpret_cast<void**>(words_.data()); }
  std::span<std::byte> block() { return std::as_writable_bytes(std::span(words_).subspan(count_)); }
  std::span<const std::byte> block() const { return std::as_bytes(std::span(words_).subspan(count_)); }
  // The pointers stay good for as long as the result lives.
  std::vector<uint64_t> release() && {
    count_ = 0;
    return std::move(words_);
  }

 private:
  size_t count_;
  std::vector<uint64_t> words_;
};

}  // namespace hkc::cuda
