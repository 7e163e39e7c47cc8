// This process's address space, as /proc/self/maps shows it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::questions {

struct Mapping {
  uintptr_t start = 0;
  uintptr_t end = 0;
  std::string access;  // As in "rw-p".
  std::string name;    // "anonymous" if it has none.

  size_t bytes() const { return end - start; }
  bool is_placeholder() const { return name == "anonymous" && access.starts_with("---"); }
};

using Mappings = std::vector<Mapping>;

Mappings read_mappings();

// The parts of [start, end) in which nothing is mapped.
Mappings gaps_in(const Mappings& mappings, uintptr_t start, uintptr_t end);

// What lies in [start, end) in words: "a hole", "partly a hole", "a placeholder", or a mapping's name.
std::string describe_range(const Mappings& mappings, uintptr_t start, uintptr_t end);

}  // namespace hkc::questions
