#include "src/host/stopped/tree/table.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/of_process.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::tree {

void DescriptorTable::add_roots(std::span<const int> numbers) {
  for (const int number : numbers) {
    holdings_[number] = {0, number};
    by_member_.emplace(0, number);
    next_free_ = std::max(next_free_, number + 1);
  }
}

int DescriptorTable::add(size_t member, const std::string& holder, int number, int received) {
  const Fd given(received);
  const int moved = fcntl(received, F_DUPFD_CLOEXEC, next_free_);
  if (moved < 0) return EMFILE;
  next_free_ = moved + 1;
  holdings_[moved] = {member, number,
                      number < 0 ? "the working directory of " + holder
                                 : files::compose("descriptor {} of {}", number, holder)};
  by_member_.emplace(member, moved);
  if (number < 0) directories_[member] = moved;
  return 0;
}

Result<std::vector<files::Probe>> DescriptorTable::merge() {
  std::vector<int> all;
  all.reserve(holdings_.size());
  for (const auto& [fd, holding] : holdings_) all.push_back(fd);
  Result<std::vector<files::Probe>> found = files::probe_each(all);
  if (!found) return found;
  std::vector<files::Probe> probes = files::merge_duplicates(std::move(found.unchecked()));
  for (files::Probe& probe : probes) {
    for (const int fd : probe.fds) holdings_[fd].description = first_holders_.size();
    first_holders_.push_back(holdings_[probe.fd].member);
    has_several_holders_.push_back(std::ranges::any_of(
        probe.fds, [&](int fd) { return holdings_[fd].member != first_holders_.back(); }));
    probe.alias = holdings_[probe.fd].name;
    // Such a file is opened again late, and a working directory is entered early.
    if (holdings_[probe.fd].number < 0 && files::stands_for_process(probe.link))
      return files::refuse(probe, files::compose("{}, a folder of a process", probe.link),
                           "ask again when it has left that");
    if (first_holders_.back() != 0) probe.directory = directories_[first_holders_.back()];
    std::erase_if(probe.fds, [&](int fd) { return fd != probe.fd && !holdings_[fd].name.empty(); });
  }
  return probes;
}

void DescriptorTable::place(size_t member, std::span<const files::Description> descriptions, Member& record,
                            std::vector<Role>& roles) const {
  for (auto [each, end] = by_member_.equal_range(member); each != end; ++each) {
    const Holding& holding = holdings_.find(each->second)->second;
    const std::vector<int>& fds = descriptions[holding.description].fds;
    // The launcher's three streams may be one terminal now, and three files after a restart.
    const auto has = [&](int fd) { return std::ranges::count(fds, fd) != 0; };
    const int source = has(holding.number) ? holding.number : has(STDOUT_FILENO) ? STDOUT_FILENO : fds.back();
    if (holding.number < 0) {
      record.directory = source;
      continue;
    }
    record.descriptors.push_back({holding.number, source});
    roles.push_back({holding.description, descriptions[holding.description].kind,
                     first_holders_[holding.description] == member,
                     has_several_holders_[holding.description]});
  }
}

}  // namespace hkc::host::tree
