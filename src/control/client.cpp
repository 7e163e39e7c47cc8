#include "src/control/client.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>

#include "src/base/directory.h"
#include "src/base/settings/values.h"
#include "src/sys/fd_turns.h"
#include "src/sys/job_mark.h"

namespace hkc::control {
namespace {

constexpr int kTickMilliseconds = 200;

Fd datagram_socket() {
  return Fd(sys::make_high([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); }));
}

// The folder of any thread that lives: once the main thread has ended, /proc/PID/fd is empty.
Result<std::string> descriptor_folder(pid_t pid) {
  const std::string tasks = fmt::format("/proc/{}/task/", pid);
  const Result<std::vector<std::string>> threads = list_directory(tasks);
  if (!threads) return error("there is no process {}", pid);
  for (const std::string& thread : *threads) {
    char first = 0;
    if (readlink((tasks + thread + "/exe").c_str(), &first, 1) >= 0) return tasks + thread + "/fd/";
    if (errno == EACCES && threads->size() == 1) break;
  }
  if (errno != EACCES) return error("process {} has ended", pid);
  return error("process {} can't be reached by this user", pid)
      .advise("run this as its owner, or send it the signal");
}

// The rest of the name of the process's memfd whose name has this start.
Result<std::optional<std::string>> read_sign(pid_t pid, std::string_view start) {
  const Result<std::string> folder = descriptor_folder(pid);
  if (!folder) return folder.error();
  const Result<std::vector<std::string>> fds = list_directory(*folder);
  if (!fds) return fds.error();
  const std::string prefix = "/memfd:" + std::string(start);
  // Ours are among the highest.
  for (auto fd = fds->rbegin(); fd != fds->rend(); ++fd) {
    std::array<char, 128> target{};
    if (readlink((*folder + *fd).c_str(), target.data(), target.size() - 1) < 0) continue;
    const std::string_view sign = target.data();
    if (sign.starts_with(prefix)) return std::optional(std::string(sign.substr(prefix.size())));
  }
  return std::optional<std::string>();
}

// 0 if it has none, or is gone.
pid_t parent_of(pid_t pid) {
  // "pid (name) S parent ...", where the name may hold anything.
  const Result<std::string> stat = read_file(fmt::format("/proc/{}/stat", pid));
  const size_t name_end = stat ? stat->rfind(") ") : std::string::npos;
  return name_end == std::string::npos
             ? 0
             : static_cast<pid_t>(std::strtol(stat->c_str() + name_end + 3, nullptr, 10));
}

}  // namespace

std::multimap<pid_t, pid_t> family_tree() {
  std::multimap<pid_t, pid_t> children;
  const Result<std::vector<std::string>> names = list_directory("/proc");
  if (!names) return children;
  for (const std::string& name : *names) {
    const std::optional<unsigned> pid = parse_count(name);
    if (pid) children.emplace(parent_of(static_cast<pid_t>(*pid)), *pid);
  }
  return children;
}

Result<std::optional<Endpoint>> find_endpoint(pid_t pid) {
  const Result<std::optional<std::string>> sign = read_sign(pid, kSignPrefix);
  if (!sign) return sign.error();
  const std::string keys = sign->value_or("");
  if (keys.size() < 2 * kKeyLength) return std::optional<Endpoint>();
  return std::optional(
      Endpoint{pid, Address::of(keys.substr(0, kKeyLength)), keys.substr(kKeyLength, kKeyLength)});
}

bool is_suspended(pid_t pid) {
  const Result<std::optional<std::string>> sign = read_sign(pid, kSuspendedSign);
  return sign && sign->has_value();
}

std::vector<Endpoint> find_descendants(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children = family_tree();
  // A child that has not yet called exec still shows its parent's sign.
  const Result<std::optional<Endpoint>> own = find_endpoint(ancestor);
  const std::string own_secret = own && *own ? (*own)->secret : "";
  std::vector<Endpoint> found;
  for (std::vector<pid_t> parents{ancestor}; !parents.empty();) {
    const auto link = children.extract(parents.back());
    if (link.empty()) {
      parents.pop_back();
    } else if (const auto child = find_endpoint(link.mapped());
               child && *child && (*child)->secret != own_secret) {
      found.push_back(**child);
    } else {
      parents.push_back(link.mapped());
    }
  }
  return found;
}

// The mark names the root as its own pid namespace does, so from outside only the ancestors tell.
pid_t root_of(pid_t pid) {
  const sys::JobMark mark = sys::JobMark::of(pid);
  if (!mark) return pid;
  if (const pid_t root = mark.live_root()) return root;
  for (pid_t parent = 0; (parent = parent_of(pid)) != 0 && sys::JobMark::of(parent) == mark;) pid = parent;
  return pid;
}

Result<Call> Call::send(const Endpoint& endpoint, Verb verb, std::string_view argument) {
  Fd socket = datagram_socket();
  const Address any;  // Bound with no name, a socket gets one from the kernel.
  const timeval patience{.tv_sec = 10};
  const std::string request = endpoint.secret + static_cast<char>(verb) + std::string(argument);
  if (!socket || bind(socket.get(), any.get(), sizeof(sa_family_t)) != 0 ||
      setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
      connect(socket.get(), endpoint.address.get(), endpoint.address.size) != 0 ||
      TEMP_FAILURE_RETRY(::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL)) < 0) {
    return os_error("can't reach process {}", endpoint.pid)
        .advise("if it is in another network namespace, send it the signal instead");
  }
  return Call(std::move(socket), endpoint.address);
}

bool Call::follow_up(const Endpoint& endpoint, Verb verb) const {
  const std::string request = endpoint.secret + static_cast<char>(verb);
  return TEMP_FAILURE_RETRY(::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL)) >= 0;
}

Result<Reply> Call::await(const std::function<void()>& on_tick) const {
  const Fd probe = datagram_socket();
  std::string reply(kLongestReply, '\0');
  while (true) {
    // Asked first, since a process may reply and then exit.
    const bool gone = connect(probe.get(), address_.get(), address_.size) != 0 && errno == ECONNREFUSED;
    pollfd waiting{socket_.get(), POLLIN, 0};
    poll(&waiting, 1, gone ? 0 : kTickMilliseconds);
    const ssize_t size = recv(socket_.get(), reply.data(), reply.size(), MSG_DONTWAIT);
    if (size > 0) return Reply{static_cast<Answer>(reply[0]), reply.substr(1, size - 1)};
    if (gone) return error("the program ended, or called exec, before it answered");
    on_tick();
  }
}

}  // namespace hkc::control
