#include "src/host/stopped/sockets/address.h"

#include <netinet/in.h>

#include "src/base/log.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

constexpr size_t kFamilySize = sizeof(sa_family_t);

std::string ask(int fd, int (*call)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (call(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) return {};
  return {reinterpret_cast<const char*>(&address), size};
}

}  // namespace

std::string local_address(int fd) {
  std::string address = ask(fd, getsockname);
  const bool is_unix = address_as<sa_family_t>(address) == AF_UNIX;
  // A socket that is not bound has an address of zeros.
  const bool blank = address.find_first_not_of('\0', kFamilySize) == std::string::npos;
  return (is_unix ? address.size() <= kFamilySize : blank) ? "" : address;
}

std::string peer_address(int fd) { return ask(fd, getpeername); }

std::string_view unix_name(std::string_view address) {
  if (address_as<sa_family_t>(address) != AF_UNIX || address.size() <= kFamilySize) return {};
  const std::string_view name = address.substr(kFamilySize);
  return name[0] == '\0' ? name : name.substr(0, name.find('\0'));
}

std::string unix_address(std::string_view path) {
  const sa_family_t family = AF_UNIX;
  return std::string(reinterpret_cast<const char*>(&family), kFamilySize).append(path);
}

std::optional<mode_t> mode_of_socket_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  return status.st_mode & ACCESSPERMS;
}

// By hand, since inet_ntop uses stdio.
std::string address_text(std::string_view address) {
  const auto family = address_as<sa_family_t>(address);
  if (family == AF_INET) {
    const auto inet = address_as<sockaddr_in>(address);
    const uint32_t host = ntohl(inet.sin_addr.s_addr);
    return compose("{}.{}.{}.{}:{}", host >> 24, host >> 16 & 0xff, host >> 8 & 0xff, host & 0xff,
                   ntohs(inet.sin_port));
  }
  if (family == AF_INET6) {
    const auto inet = address_as<sockaddr_in6>(address);
    std::string host;
    for (const uint16_t group : inet.sin6_addr.s6_addr16) host += compose(":{}", sys::in_hex(ntohs(group)));
    return compose("[{}]:{}", host.substr(1), ntohs(inet.sin6_port));
  }
  const std::string_view name = unix_name(address);
  if (name.empty()) return "another process";
  return name[0] == '\0' ? compose("@{}", printable(name.substr(1, name.find('\0', 1) - 1)))
                         : printable(name);
}

Error refuse_unaccepted(const Probe& probe) {
  return refuse(probe, "a connection that is still being made", "try again once it is accepted");
}

Error refuse_connected(const Probe& probe, std::string_view protocol) {
  return refuse(probe, compose("a {} socket connected to {}", protocol, address_text(peer_address(probe.fd))),
                "set HKC_SOCKETS=reset to have it come back closed by the peer");
}

}  // namespace hkc::host::files
