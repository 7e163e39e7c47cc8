#include "src/host/stopped/descriptors/probe.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <unistd.h>

#include <algorithm>
#include <map>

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

}  // namespace

std::string Probe::info() const {
  if (sys::fault_at(sys::kTerseProc)) return compose("flags:\t0{}\n", sys::TextArgument(flags, 8));
  return read_small_file(compose("{}/fdinfo/{}", kOwnProc, fd));
}

bool is_terse(std::string_view info) { return info.starts_with("flags:"); }

Result<std::vector<Probe>> probe_descriptors(std::span<const int> skip) {
  const auto fds = list_fds();
  if (!fds) return failed_to("list the process's descriptors in /proc");
  std::vector<Probe> probes;
  for (const int fd : *fds) {
    if (is_own_fd(fd) || std::ranges::count(skip, fd) != 0) continue;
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

std::vector<Probe> merge_duplicates(std::vector<Probe> probes) {
  std::vector<Probe> merged;
  std::map<std::string, std::vector<size_t>> alike;
  for (Probe& probe : probes) {
    std::vector<size_t>& candidates = alike[likeness(probe)];
    const auto original = std::ranges::find_if(candidates, [&](size_t index) {
      return S_ISSOCK(probe.status.st_mode) || share_description(merged[index].fd, probe.fd);
    });
    if (original != candidates.end()) {
      merged[*original].fds.push_back(probe.fd);
    } else {
      candidates.push_back(merged.size());
      merged.push_back(std::move(probe));
    }
  }
  return merged;
}

bool share_description(int a, int b) {
  const long self = sys::call(SYS_gettid);
  const long order = sys::call(SYS_kcmp, self, self, KCMP_FILE, a, b);
  return order < 0 ? share_status_flags(a, b) : order == 0;
}

bool share_status_flags(int a, int b) {
  const int flags = fcntl(a, F_GETFL);
  if (flags != fcntl(b, F_GETFL)) return false;
  // Another process may share the description, so flip a flag that means nothing to this type of file.
  struct stat status{};
  fstat(a, &status);
  const int idle_flag = S_ISREG(status.st_mode) ? O_NONBLOCK : O_APPEND;
  if (fcntl(a, F_SETFL, flags ^ idle_flag) != 0) return false;
  const bool shared = fcntl(b, F_GETFL) != flags;
  fcntl(a, F_SETFL, flags);
  return shared;
}

}  // namespace hkc::host::files
