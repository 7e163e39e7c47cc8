#include "src/ranks/proxy.h"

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
#include "src/sys/messages/launchers_stderr.h"

namespace hkc::ranks {
namespace {

Error link_closed() { return error("the link between a rank and its proxy has closed"); }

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
  const sys::LaunchersStderr errors;
  if (errors.get() < 0) posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  if (errors.get() >= 0) posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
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

Status send_message(int socket, Verb verb, std::string_view bytes) {
  return send_bytes(socket, verb, bytes, -1) ? Status() : link_closed();
}

Result<Message> receive_message(int socket) {
  Heading heading;
  int descriptor = -1;
  if (!receive_bytes(socket, &heading, sizeof heading, &descriptor)) return link_closed();
  Message message{heading.verb, std::string(heading.size, '\0'), Fd(descriptor)};
  if (!receive_bytes(socket, message.bytes.data(), heading.size)) return link_closed();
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
