#include "restore/tree/member_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <set>

#include "src/host/restart/restoring.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::restore {

int first_free_of(const host::Tree& tree) {
  int highest = STDERR_FILENO;
  for (const host::Member& member : tree.members) {
    highest = std::max(highest, member.directory);
    for (const host::Placement& each : member.descriptors)
      highest = std::max({highest, each.number, each.source});
  }
  return highest + 1;
}

void place_descriptors(const host::Member& member, int first_free, std::span<const int> keep) {
  using host::files::must;
  if (member.lives()) must(fchdir(member.directory), "enter the working directory");
  umask(member.umask);
  std::set<int> staying(keep.begin(), keep.end());
  std::map<int, Fd> copies;
  for (const host::Placement& each : member.descriptors) {
    if (copies.contains(each.source)) continue;
    copies[each.source] =
        host::files::must_open(fcntl(each.source, F_DUPFD, first_free), "copy a descriptor");
    staying.insert(copies[each.source].get());
  }
  const std::optional<std::vector<int>> all = host::files::list_fds();
  if (!all) fail(os_error("can't list descriptors in /proc"));
  for (const int fd : *all) {
    if (!staying.contains(fd)) close(fd);
  }
  for (const host::Placement& each : member.descriptors)
    must(dup2(copies[each.source].get(), each.number), "place a descriptor");
}

}  // namespace hkc::restore
