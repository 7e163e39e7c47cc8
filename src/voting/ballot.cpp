#include "src/voting/ballot.h"

#include <algorithm>
#include <set>

#include "src/base/format.h"

namespace hkc::voting {
namespace {

std::string name_gpu(const SeenGpu& gpu) {
  std::string name = gpu.uuid;
  for (const size_t at : {20, 16, 12, 8}) {
    if (at < name.size()) name.insert(at, "-");
  }
  return "GPU-" + name;
}

// With no `indices`, all that the run has used.
std::string name_gpus(const Ballot& ballot, const std::set<uint32_t>& indices = {}) {
  std::string names;
  for (uint32_t i = 0; i < ballot.gpus.size(); ++i) {
    if (indices.empty() ? ballot.gpus[i].is_used : indices.contains(i))
      names += (names.empty() ? "" : " and ") + name_gpu(ballot.gpus[i]);
  }
  return names.empty() ? "its GPU" : names;
}

std::string name_allocation(const Finding& finding) {
  if (finding.number == 0) return "other device memory";
  return fmt::format("{}allocation {} ({} at {:#x})", (finding.number & kPinnedNumber) != 0 ? "pinned " : "",
                     finding.number & ~kPinnedNumber, format_bytes(finding.bytes), finding.address);
}

const Finding* find_number(const std::vector<Finding>& sorted, uint64_t number) {
  const auto found = std::ranges::lower_bound(sorted, number, {}, &Finding::number);
  return found != sorted.end() && found->number == number ? &*found : nullptr;
}

// Those that differ, and those that only one side has.
std::vector<Finding> unequal(const std::vector<Finding>& mine, const std::vector<Finding>& theirs) {
  std::vector<Finding> found;
  for (const Finding& each : mine) {
    const Finding* other = find_number(theirs, each.number);
    if (other == nullptr || !each.fingerprint.matches(other->fingerprint)) found.push_back(each);
  }
  for (const Finding& each : theirs) {
    if (find_number(mine, each.number) == nullptr) found.push_back(each);
  }
  return found;
}

Difference describe(const Ballot& ballot, const std::vector<Finding>& findings, std::string_view subject) {
  constexpr size_t kMostNamed = 4;
  std::string names;
  std::set<uint32_t> gpus;
  for (size_t i = 0; i < findings.size(); ++i) {
    if (i < kMostNamed) names += (i == 0 ? "" : ", ") + name_allocation(findings[i]);
    if (findings[i].number != 0 && (findings[i].number & kPinnedNumber) == 0) gpus.insert(findings[i].gpu);
  }
  if (findings.size() > kMostNamed) names += fmt::format(" and {} more", findings.size() - kMostNamed);
  return {fmt::format("{} {} differ", subject, names), name_gpus(ballot, gpus)};
}

std::string describe_end(const Ballot& ballot) {
  return ballot.status
             ? fmt::format("exited with status {} after {} launches", *ballot.status, ballot.launches)
             : fmt::format("went on after {} launches", ballot.launches);
}

}  // namespace

std::optional<Difference> compare(const Ballot& ballot, const Ballot& other) {
  const bool ends_alike = ballot.launches == other.launches && ballot.status == other.status;
  if (const auto found = unequal(ballot.memory, other.memory); ends_alike && !found.empty())
    return describe(ballot, found, "the contents of");
  if (const auto found = unequal(ballot.copies, other.copies); !found.empty())
    return describe(ballot, found, "the data that the host got from");
  if (ends_alike) return std::nullopt;
  return Difference{fmt::format("it {}, where another run {}", describe_end(ballot), describe_end(other)),
                    name_gpus(ballot)};
}

}  // namespace hkc::voting
