#include "src/host/family_blockers.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/sockets/diagnostics.h"
#include "src/host/stopped/tree/roll_call.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/steps/names.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

using Standing = Relative::Standing;

// A restarted job names its root as its own pid namespace does. A child of the caller's with another mark,
// and no root, was started before the caller became a root itself.
bool is_root_of_another_job(pid_t pid, const ProcessFacts& facts) {
  const sys::JobMark mark = sys::JobMark::of(pid);
  if (!mark || mark == sys::JobMark::own()) return false;
  return mark.live_root() != 0 || (facts.parent != sys::own_pid() && mark != sys::JobMark::of(facts.parent));
}

void add_with_descendants(pid_t top, unsigned depth, std::set<pid_t>& seen,
                          std::vector<Relative>& relatives) {
  for (std::vector<Relative> rest{{top, depth}}; !rest.empty() && relatives.size() <= kMostMembers;) {
    Relative next = rest.back();
    rest.pop_back();
    const std::optional<ProcessFacts> facts =
        seen.insert(next.pid).second ? facts_of(next.pid) : std::nullopt;
    if (!facts) continue;
    next.facts = *facts;
    if (facts->has_ended()) {
      next.standing = Standing::ended;
    } else if (is_root_of_another_job(next.pid, *facts)) {
      next.standing = Standing::own_job;
    } else if (is_expendable(next.pid, *facts, settings().expendable)) {
      next.standing = Standing::left_out;
    }
    relatives.push_back(next);
    if (next.standing == Standing::own_job) continue;
    sys::MappedVector<pid_t> children;
    list_job_children(next.pid, children);
    std::ranges::sort(children, std::greater());
    for (const pid_t child : children) rest.push_back({child, next.depth + 1, next.standing});
  }
}

std::string title_of(const Relative& relative) {
  return fmt::format("process {} ({})", relative.pid, printable(relative.facts.name.view()));
}

// Nothing for a program that may still be on its way from exec to libhkc's constructor.
std::optional<Error> memory_blocker(const Relative& relative) {
  sys::MappedVector<char> maps;
  const long failure = sys::read_proc(fmt::format("/proc/{}/maps", relative.pid).c_str(), maps);
  Refusal refusal;
  if (failure == -EACCES || (!maps.empty() && !has_loaded_hkc(relative.pid))) {
    // Its start time says nothing of when it called exec, so look twice.
    sys::nap(20 * sys::kMillisecond);
    const std::optional<ProcessFacts> later = facts_of(relative.pid);
    if (!later || later->has_ended() || has_loaded_hkc(relative.pid)) return std::nullopt;
    tree::refuse_stranger(relative.pid, *later, refusal);
    return refusal.error();
  }
  for (std::string_view text = maps.bytes(); !text.empty();) {
    if (backing_of(take_mapping(text), refusal) == Backing::unsupported)
      return refusal.error().within(title_of(relative));
  }
  return std::nullopt;
}

bool is_unknown_kind(std::string_view link) {
  return link.starts_with("anon_inode:") && !files::is_saved_by_link(link);
}

// `holders` names a descriptor for the link of each of the job's sockets. Those of the root have an empty
// name.
void add_outside_connections(const std::map<std::string, std::string>& holders, std::vector<Error>& found) {
  constexpr std::string_view kEstablished = "01";
  // An IPv4 peer of an IPv6 socket has the last part of the address in common with its own listing.
  const auto tail = [](std::string_view address) {
    return address.substr(address.size() - std::min(address.size(), 13UL));
  };
  const std::string listing =
      files::read_small_file("/proc/net/tcp") + files::read_small_file("/proc/net/tcp6");
  std::map<std::pair<std::string_view, std::string_view>, std::string> ends;
  std::set<std::pair<std::string_view, std::string_view>> inside;
  for (const std::string_view line : files::split(listing, "\n")) {
    // "sl local remote state queues timer retries uid timeout inode ..."
    const std::vector<std::string_view> words = files::split(line, " ");
    if (words.size() < 10) continue;
    const auto holder = holders.find(fmt::format("socket:[{}]", words[9]));
    if (holder != holders.end() || words[9] == "0") inside.emplace(tail(words[1]), tail(words[2]));
    if (holder != holders.end() && words[3] == kEstablished)
      ends[{tail(words[2]), tail(words[1])}] = holder->second;
  }
  for (const auto& [far_end, holder] : ends) {
    if (inside.contains(far_end)) continue;
    found.push_back(
        error("{} is a TCP connection that leads out of the job", holder)
            .advise("close it, or set HKC_SOCKETS=reset to have it come back closed by the peer"));
  }
}

bool is_launchers(ino_t socket) {
  return std::ranges::any_of(files::list_fds().value_or(std::vector<int>()), [&](int fd) {
    files::Probe probe{.fd = fd};
    return fstat(fd, &probe.status) == 0 && S_ISSOCK(probe.status.st_mode) && probe.status.st_ino == socket &&
           (fd <= STDERR_FILENO || files::is_inherited(probe) || files::is_launcher_channel(probe));
  });
}

// `others` are the links of all the job's processes but the root, expendable ones included.
void add_outside_unix_peers(const std::map<std::string, std::string>& holders,
                            const std::set<std::string>& others, std::vector<Error>& found) {
  files::UnixDiagnoses diagnoses;
  for (const auto& [link, holder] : holders) {
    const ino_t inode = sys::number_after(link, "[");
    const uint32_t peer = diagnoses.find(inode).value_or(files::UnixDiagnosis{}).peer;
    const std::string peers_link = fmt::format("socket:[{}]", peer);
    if (peer == 0 || holders.contains(peers_link) || others.contains(peers_link) || is_launchers(inode))
      continue;
    found.push_back(
        error("{} is a unix connection that leads out of the job", holder)
            .advise("close it, or set HKC_SOCKETS=reset to have it come back closed by the peer"));
  }
}

// Empty for one of a kind that can be saved.
std::string strange_protocol(pid_t pid, const std::string& number) {
  std::array<char, 32> name{};
  getxattr(fmt::format("/proc/{}/fd/{}", pid, number).c_str(), "system.sockprotoname", name.data(),
           name.size() - 1);
  const std::string text = name.data();
  return text.starts_with("UNIX") || text.starts_with("TCP") || text.starts_with("UDP") ? "" : text;
}

template <class Visit>
void for_each_link(pid_t pid, const Visit& visit) {
  const std::string folder = fmt::format("/proc/{}/fd/", pid);
  for (const std::string& number : files::names_in(folder).value_or(std::vector<std::string>()))
    visit(number, files::read_link(folder + number));
}

}  // namespace

std::vector<Relative> list_relatives() {
  std::vector<Relative> relatives;
  std::set<pid_t> seen;
  sys::MappedVector<pid_t> found;
  list_job_children(sys::own_pid(), found);
  for (const pid_t child : found) add_with_descendants(child, 1, seen, relatives);
  found.clear();
  list_marked_processes(found);
  const std::set<pid_t> marked(found.begin(), found.end());
  for (const pid_t pid : marked) {
    const std::optional<ProcessFacts> facts = seen.contains(pid) ? std::nullopt : facts_of(pid);
    if (facts && !facts->has_ended() && !marked.contains(facts->parent) && facts->parent != sys::own_pid())
      add_with_descendants(pid, 0, seen, relatives);
  }
  return relatives;
}

std::vector<Error> family_blockers(const std::vector<Relative>& relatives, std::set<std::string>& shared) {
  if (relatives.size() >= kMostMembers) return {error("the job has more than {} processes", kMostMembers)};
  std::vector<Error> found;
  std::map<std::string, std::string> sockets;
  std::set<std::pair<std::string, std::string>> roots;
  // These are never saved, such as the socket to an MPI proxy. A child has them too, for its first moment.
  std::set<std::string> hkcs_own;
  const auto add_socket = [&](pid_t pid, const std::string& number, const std::string& link,
                              const std::string& name) {
    if (hkcs_own.contains(link) || !sockets.emplace(link, name).second) return;
    if (const std::string protocol = strange_protocol(pid, number);
        !protocol.empty() && !is_launchers(sys::number_after(link, "[")))
      found.push_back(error("{} is a {} socket, which hkc can't save", name, printable(protocol))
                          .advise("close it before a checkpoint"));
  };
  for_each_link(sys::own_pid(), [&](const std::string& number, const std::string& link) {
    roots.emplace(number, link);
    if (files::is_own_fd(std::stoi(number))) hkcs_own.insert(link);
    if (link.starts_with("socket:")) add_socket(sys::own_pid(), number, link, "descriptor " + number);
  });
  for (const Relative& relative : relatives) {
    const bool is_saved = relative.standing == Standing::member;
    if (std::optional<Error> blocker = is_saved ? memory_blocker(relative) : std::nullopt)
      found.push_back(*blocker);
    for_each_link(relative.pid, [&](const std::string& number, const std::string& link) {
      shared.insert(link);
      if (!is_saved) return;
      const std::string name = fmt::format("descriptor {} of {}", number, title_of(relative));
      if (link.starts_with("socket:") && relative.facts.name.view() != sys::kStandInName)
        add_socket(relative.pid, number, link, name);
      // The root speaks for what a child has inherited from it.
      if (is_unknown_kind(link) && !roots.contains({number, link}))
        found.push_back(
            error("{} is {}, a kind that hkc can't save", name, printable(link.substr(link.find(':') + 1)))
                .advise("close it before a checkpoint"));
    });
  }
  if (settings().sockets == Sockets::refuse) {
    add_outside_connections(sockets, found);
    add_outside_unix_peers(sockets, shared, found);
  }
  return found;
}

}  // namespace hkc::host
