#include "src/host/stopped/descriptors/probe.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "src/history/recorder/epochs.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/fault.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

// Equal for descriptors that share a description, and for few others: every eventfd has the same inode.
std::string likeness(const Probe& probe) {
  const std::string info = probe.link == "anon_inode:[eventfd]" ? probe.info() : "";
  return compose("{} {} {} {} {}", probe.status.st_dev, probe.status.st_ino, probe.flags,
                 sys::number_after(info, "eventfd-id:"), probe.link);
}

// Orders descriptions: 0 if they are the same, 1 if `a` comes first. Negative where kcmp is missing or
// forbidden.
long compare_descriptions(int a, int b) {
  const long self = sys::call(SYS_gettid);
  return sys::call(SYS_kcmp, self, self, KCMP_FILE, a, b);
}

// Another process may share the description, so this is a flag that means nothing to this type of file.
int idle_flag(const struct stat& status) { return S_ISREG(status.st_mode) ? O_NONBLOCK : O_APPEND; }

std::vector<size_t> labels_by_order(std::span<const Probe* const> alike) {
  const auto comes_first = [](int a, int b) { return compare_descriptions(a, b) == 1; };
  std::map<int, size_t, decltype(comes_first)> seen;
  std::vector<size_t> labels;
  for (const Probe* probe : alike) labels.push_back(seen.try_emplace(probe->fd, seen.size()).first->second);
  return labels;
}

// Equal labels for the descriptors that share a description.
std::vector<size_t> label_descriptions(std::span<const Probe* const> alike) {
  if (alike.size() == 1 || S_ISSOCK(alike[0]->status.st_mode)) return std::vector<size_t>(alike.size());
  return compare_descriptions(alike[0]->fd, alike[1]->fd) < 0 ? labels_by_flags(alike)
                                                              : labels_by_order(alike);
}

}  // namespace

std::string Probe::name() const { return alias.empty() ? compose("descriptor {}", fd) : alias; }

std::string Probe::info() const {
  if (sys::fault_at(sys::kTerseProc)) return compose("flags:\t0{}\n", sys::TextArgument(flags, 8));
  return read_small_file(compose("{}/fdinfo/{}", kOwnProc, fd));
}

bool Probe::is_deleted() const {
  return status.st_nlink == 0 ||
         (S_ISREG(status.st_mode) && without_deleted(link) != link && history::keeps_link_to(status));
}

bool is_terse(std::string_view info) { return info.starts_with("flags:"); }

Result<std::vector<Probe>> probe_descriptors(std::span<const int> skip) {
  const Result<std::vector<int>> fds = apps_descriptors(skip);
  return fds ? probe_each(fds.unchecked()) : fds.error();
}

Result<std::vector<int>> apps_descriptors(std::span<const int> skip) {
  std::optional<std::vector<int>> fds = list_fds();
  if (!fds) return failed_to("list the process's descriptors in /proc");
  std::erase_if(*fds, [&](int fd) {
    return is_own_fd(fd) || history::owns_descriptor(fd) || std::ranges::count(skip, fd) != 0 ||
           fcntl(fd, F_GETFD) < 0;
  });
  return std::move(*fds);
}

Result<std::vector<Probe>> probe_each(std::span<const int> fds) {
  std::vector<Probe> probes;
  for (const int fd : fds) {
    Probe probe{.fd = fd, .fds = {fd}, .flags = fcntl(fd, F_GETFL), .link = read_link(path_of_fd(fd))};
    if (probe.flags < 0) continue;  // The app is running, and has just closed it.
    if (fstat(fd, &probe.status) != 0) {
      if (errno == EBADF) continue;
      return failed_to(compose("examine descriptor {}", fd));
    }
    probes.push_back(std::move(probe));
  }
  return probes;
}

// Each descriptor spells its own index, a bit at a time, in a flag of its description. Those that share one
// all read back the index of the last among them.
std::vector<size_t> labels_by_flags(std::span<const Probe* const> alike) {
  const int flags = alike[0]->flags;
  const int flipped = flags ^ idle_flag(alike[0]->status);
  std::vector<size_t> labels(alike.size());
  for (size_t bit = 1; bit < alike.size(); bit *= 2) {
    bool settable = true;
    for (size_t index = 0; index < alike.size(); ++index)
      settable &= fcntl(alike[index]->fd, F_SETFL, (index & bit) != 0 ? flipped : flags) == 0;
    for (size_t index = 0; index < alike.size(); ++index)
      labels[index] |= !settable ? index & bit : fcntl(alike[index]->fd, F_GETFL) != flags ? bit : 0;
  }
  for (const Probe* probe : alike) fcntl(probe->fd, F_SETFL, flags);
  return labels;
}

std::vector<Probe> merge_duplicates(std::vector<Probe> probes) {
  std::map<std::string, std::vector<const Probe*>> groups;
  for (const Probe& probe : probes) groups[likeness(probe)].push_back(&probe);
  for (const auto& [unused, alike] : groups) {
    const std::vector<size_t> labels = label_descriptions(alike);
    std::vector<Probe*> originals(alike.size());
    for (size_t index = 0; index < alike.size(); ++index) {
      Probe& probe = probes[alike[index] - probes.data()];
      if (Probe*& original = originals[labels[index]]; original == nullptr) {
        original = &probe;
      } else {
        original->fds.push_back(probe.fd);
        probe.fds.clear();
      }
    }
  }
  std::erase_if(probes, [](const Probe& probe) { return probe.fds.empty(); });
  return probes;
}

bool share_description(int a, int b) {
  const long order = compare_descriptions(a, b);
  return order < 0 ? share_status_flags(a, b) : order == 0;
}

bool share_status_flags(int a, int b) {
  const int flags = fcntl(a, F_GETFL);
  if (flags != fcntl(b, F_GETFL)) return false;
  struct stat status{};
  fstat(a, &status);
  if (fcntl(a, F_SETFL, flags ^ idle_flag(status)) != 0) return false;
  const bool shared = fcntl(b, F_GETFL) != flags;
  fcntl(a, F_SETFL, flags);
  return shared;
}

}  // namespace hkc::host::files
