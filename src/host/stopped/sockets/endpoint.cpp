#include "src/host/stopped/sockets/endpoint.h"

#include <netinet/in.h>

#include <cstring>

#include "src/base/file.h"
#include "src/host/stopped/sockets/address.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

constexpr uint32_t kMappedMark = __builtin_bswap32(0xffff);
constexpr std::array<uint32_t, 4> kLoopback4{0, 0, kMappedMark, __builtin_bswap32(INADDR_LOOPBACK)};
constexpr std::array<uint32_t, 4> kLoopback6{0, 0, 0, __builtin_bswap32(1)};

}  // namespace

Endpoint Endpoint::of(std::string_view address) {
  if (address_as<sa_family_t>(address) == AF_INET) {
    const auto inet = address_as<sockaddr_in>(address);
    return {{0, 0, kMappedMark, inet.sin_addr.s_addr}, inet.sin_port};
  }
  const auto inet = address_as<sockaddr_in6>(address);
  Endpoint end{{}, inet.sin6_port, inet.sin6_scope_id};
  std::memcpy(end.host.data(), &inet.sin6_addr, sizeof end.host);
  return end;
}

std::string Endpoint::address(int domain) const {
  if (domain == AF_INET) {
    const sockaddr_in inet{AF_INET, port, {host[3]}, {}};
    return {reinterpret_cast<const char*>(&inet), sizeof inet};
  }
  sockaddr_in6 inet{AF_INET6, port, 0, {}, scope};
  std::memcpy(&inet.sin6_addr, host.data(), sizeof host);
  return {reinterpret_cast<const char*>(&inet), sizeof inet};
}

bool Endpoint::is_ipv4() const { return host[0] == 0 && host[1] == 0 && host[2] == kMappedMark; }

bool Endpoint::is_loopback() const {
  return is_ipv4() ? ntohl(host[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET : host == kLoopback6;
}

bool Endpoint::is_wildcard() const { return host[3] == 0 && (is_ipv4() || host == decltype(host){}); }

// A route to an address of this machine starts at that very address. Connecting a UDP socket sends nothing.
bool Endpoint::is_local() const {
  if (is_loopback()) return true;
  const Fd trial(socket(domain(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const std::string target = Endpoint{host, 1, scope}.address(domain());
  return sys::call(SYS_connect, trial.get(), target.data(), target.size()) == 0 &&
         of(local_address(trial.get())).host == host;
}

int Endpoint::domain() const { return is_ipv4() ? AF_INET : AF_INET6; }

Endpoint Endpoint::on_loopback() const { return {is_ipv4() ? kLoopback4 : kLoopback6, port}; }

}  // namespace hkc::host::files
