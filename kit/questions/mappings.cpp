#include "kit/questions/mappings.h"

#include <algorithm>
#include <sstream>

#include "src/base/file.h"

namespace hkc::questions {

Mappings read_mappings() {
  Mappings mappings;
  std::istringstream lines(read_file("/proc/self/maps").value());
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    Mapping& mapping = mappings.emplace_back();
    char dash = 0;
    std::string unused;
    words >> std::hex >> mapping.start >> dash >> mapping.end >> mapping.access >> unused >> unused >> unused;
    if (!std::getline(words >> std::ws, mapping.name)) mapping.name = "anonymous";
  }
  return mappings;
}

Mappings gaps_in(const Mappings& mappings, uintptr_t start, uintptr_t end) {
  Mappings gaps;
  for (const Mapping& mapping : mappings) {
    if (mapping.end <= start || mapping.start >= end) continue;
    if (mapping.start > start) gaps.push_back({start, mapping.start});
    start = std::min(mapping.end, end);
  }
  if (start < end) gaps.push_back({start, end});
  return gaps;
}

std::string describe_range(const Mappings& mappings, uintptr_t start, uintptr_t end) {
  if (const Mappings gaps = gaps_in(mappings, start, end); !gaps.empty())
    return gaps.front().bytes() == end - start ? "a hole" : "partly a hole";
  const Mapping& first =
      *std::ranges::find_if(mappings, [&](const Mapping& each) { return each.end > start; });
  return first.is_placeholder() ? "a placeholder" : first.name;
}

}  // namespace hkc::questions
