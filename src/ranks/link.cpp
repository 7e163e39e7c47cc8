#include "src/ranks/link.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "src/base/bytes.h"
#include "src/base/directory.h"
#include "src/ranks/libraries.h"

namespace hkc::ranks {
namespace {

struct Heading {
  uint64_t size;
  uint64_t verb;
};

union DescriptorSpace {
  cmsghdr alignment;
  char bytes[CMSG_SPACE(sizeof(int))];
};

Error link_closed() { return error("the link between a rank and its proxy has closed"); }

bool send_all(int socket, std::string_view bytes, int descriptor) {
  while (!bytes.empty()) {
    iovec data{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1};
    DescriptorSpace space{};
    if (descriptor >= 0) {
      message.msg_control = &space;
      message.msg_controllen = sizeof space;
      space.alignment = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(space.bytes + CMSG_LEN(0), &descriptor, sizeof descriptor);
    }
    const ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
    descriptor = -1;
  }
  return true;
}

bool receive_all(int socket, void* to, size_t size, Fd& descriptor) {
  for (size_t done = 0; done < size;) {
    iovec data{static_cast<char*>(to) + done, size - done};
    DescriptorSpace space{};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    const ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    if (message.msg_controllen != 0) descriptor.reset(BytesIn({space.bytes + CMSG_LEN(0), 4}).get<int>());
    done += got;
  }
  return true;
}

// The proxy gets the real Open MPI, none of the app's preloads, and no GPU.
std::vector<std::string> proxy_environment() {
  std::vector<std::string> entries{"LD_PRELOAD=" + find_open_mpi(), "CUDA_VISIBLE_DEVICES="};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("LD_PRELOAD=") && !text.starts_with("CUDA_VISIBLE_DEVICES="))
      entries.emplace_back(text);
  }
  return entries;
}

void spawn_proxy(const std::string& path, int socket) {
  // Only a dup2 to another number clears close-on-exec, before glibc 2.29.
  const Fd number(fcntl(socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  std::string argument = std::to_string(number.get());
  char* arguments[] = {const_cast<char*>(path.c_str()), argument.data(), nullptr};
  std::vector<std::string> entries = proxy_environment();
  std::vector<char*> environment(entries.size() + 1);
  for (size_t index = 0; index < entries.size(); ++index) environment[index] = entries[index].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, number.get());
  // Launchers signal the rank's whole process group.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int failure = posix_spawn(&child, path.c_str(), &actions, &attributes, arguments, environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0)
    fail(with_os_error("can't run " + path, failure).advise("build hkc where Open MPI is installed"));
  // It forks and exits.
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

Status send_message(int socket, Verb verb, std::string_view bytes, int descriptor) {
  const Heading heading{bytes.size(), static_cast<uint64_t>(verb)};
  const std::string_view start(reinterpret_cast<const char*>(&heading), sizeof heading);
  if (send_all(socket, start, descriptor) && send_all(socket, bytes, -1)) return {};
  return link_closed();
}

Result<Message> receive_message(int socket) {
  Message message;
  Heading heading{};
  if (!receive_all(socket, &heading, sizeof heading, message.descriptor)) return link_closed();
  message.verb = static_cast<Verb>(heading.verb);
  message.bytes.resize(heading.size);
  if (!receive_all(socket, message.bytes.data(), heading.size, message.descriptor)) return link_closed();
  return message;
}

Result<Proxy> start_proxy() {
  return attempt([] {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail(os_error("can't make a socket"));
    Proxy proxy{Fd(ends[0])};
    spawn_proxy(install_prefix() + "/libexec/hkc/hkc-mpi-proxy", Fd(ends[1]).get());
    const Result<Message> hello = receive_message(proxy.socket.get());
    if (!hello) {
      fail(error("the MPI proxy could not start")
               .advise("see its messages above; it needs Open MPI 4.1 or 5, the same as mpirun's"));
    }
    BytesIn in(hello->bytes);
    proxy.rank = in.get<uint32_t>();
    proxy.size = in.get<uint32_t>();
    return proxy;
  });
}

}  // namespace hkc::ranks
