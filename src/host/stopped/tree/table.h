// The descriptors of a whole job, in the collector. That is a clone of the root, so it has the root's under
// their own numbers. Those of the other members get higher ones.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "src/host/records/tree.h"
#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/host/stopped/tree/messages.h"

namespace hkc::host::tree {

class DescriptorTable {
 public:
  // First of all.
  void add_roots(std::span<const int> numbers);
  // Takes over `received`, which the member knows as `number`. That is -1 for its working directory. Returns
  // 0 or an errno.
  int add(size_t member, const std::string& holder, int number, int received);

  // One for each description, with the root's numbers, or else with one of the collector's.
  Result<std::vector<files::Probe>> merge();

  // After that, with the descriptions that were made of those probes.
  void place(size_t member, std::span<const files::Description> descriptions, Member& record,
             std::vector<Role>& roles) const;

 private:
  struct Holding {
    size_t member = 0;
    int number = 0;
    std::string name;  // For messages. Empty for the root's.
    uint32_t description = 0;
  };

  std::map<int, Holding> holdings_;  // By the collector's number.
  std::multimap<size_t, int> by_member_;
  std::map<size_t, int> directories_;  // By member.
  std::vector<size_t> first_holders_;  // By description.
  std::vector<bool> has_several_holders_;
  // Above those that a launcher can pass in, so that no member's descriptor is taken for one of them.
  int next_free_ = 256;
};

}  // namespace hkc::host::tree
