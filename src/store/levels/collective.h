// Records between ranks.
#pragma once

#include <algorithm>
#include <iterator>

#include "src/store/levels/peers.h"
#include "src/store/levels/records.h"

namespace hkc::store {

// A program without MPI.
class SingleProcess final : public Peers {
 public:
  uint32_t rank() const override { return 0; }
  uint32_t size() const override { return 1; }
  std::vector<std::string> all_gather(const std::string& mine) override { return {mine}; }
  void exchange(std::span<const Send>, std::span<const Receive>) override {}
};

template <class T>
std::vector<T> gather(Peers& peers, const T& mine) {
  std::vector<T> all;
  for (const std::string& bytes : peers.all_gather(encode(mine)))
    all.push_back(decode<T>(bytes, "another rank's message"));
  return all;
}

// Every rank's list, joined.
template <class T>
std::vector<T> gather_lists(Peers& peers, const std::vector<T>& mine) {
  std::vector<T> all;
  for (std::vector<T>& list : gather(peers, mine)) std::ranges::move(list, std::back_inserter(all));
  return all;
}

// The first few of `items`, with a count of the rest.
inline std::string list_some(const std::vector<std::string>& items, std::string_view separator = "; ") {
  constexpr size_t kShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i)
    text += fmt::format("{}{}", i ? separator : "", items[i]);
  return items.size() <= kShown ? text
                                : fmt::format("{}{}and {} more", text, separator, items.size() - kShown);
}

}  // namespace hkc::store
