#include "src/host/stopped/sockets/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

namespace hkc::host::files {
namespace {

constexpr std::array kGeneral{SO_REUSEADDR, SO_REUSEPORT,   SO_KEEPALIVE,   SO_BROADCAST, SO_LINGER,
                              SO_OOBINLINE, SO_SNDBUF,      SO_RCVBUF,      SO_RCVLOWAT,  SO_RCVTIMEO,
                              SO_SNDTIMEO,  SO_PASSCRED,    SO_TIMESTAMP,   SO_DONTROUTE, SO_PEEK_OFF,
                              SO_MARK,      SO_TIMESTAMPNS, SO_BINDTODEVICE};
constexpr std::array kIp{IP_TOS,     IP_TTL,     IP_FREEBIND, IP_PKTINFO,
                         IP_RECVERR, IP_RECVTOS, IP_RECVTTL,  IP_MTU_DISCOVER};
// An accepted TCP socket shows its first packet's hops as these, and refuses to have them set.
constexpr std::array kIpMulticast{IP_MULTICAST_TTL, IP_MULTICAST_LOOP};
constexpr std::array kIpv6Multicast{IPV6_MULTICAST_HOPS, IPV6_MULTICAST_LOOP};
constexpr std::array kIpv6{IPV6_V6ONLY, IPV6_RECVPKTINFO, IPV6_UNICAST_HOPS, IPV6_RECVERR, IPV6_TCLASS};
constexpr std::array kTcpLevel{TCP_NODELAY,      TCP_CORK,     TCP_KEEPIDLE,
                               TCP_KEEPINTVL,    TCP_KEEPCNT,  TCP_DEFER_ACCEPT,
                               TCP_USER_TIMEOUT, TCP_FASTOPEN, TCP_NOTSENT_LOWAT};

}  // namespace

std::optional<std::string> read_option(int fd, int level, int name) {
  std::array<char, 32> value{};
  socklen_t size = value.size();
  if (getsockopt(fd, level, name, value.data(), &size) != 0) return std::nullopt;
  return std::string(value.data(), size);
}

int int_option(int fd, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

bool set_int_option(int fd, int level, int name, int value) {
  return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

void allow_address_reuse(int fd) { set_int_option(fd, SOL_SOCKET, SO_REUSEADDR, 1); }

OptionOverride::OptionOverride(int fd, int level, int name, int value) : fd_(fd), level_(level), name_(name) {
  socklen_t size = sizeof before_;
  set_ = getsockopt(fd, level, name, &before_, &size) == 0 && set_int_option(fd, level, name, value);
}

OptionOverride::~OptionOverride() {
  if (set_) set_int_option(fd_, level_, name_, before_);
}

std::vector<SocketOption> read_options(int fd) {
  std::vector<SocketOption> options;
  const auto read_level = [&](int level, const auto& names) {
    for (const int name : names) {
      if (auto value = read_option(fd, level, name)) options.push_back({level, name, std::move(*value)});
    }
  };
  read_level(SOL_SOCKET, kGeneral);
  const int domain = int_option(fd, SO_DOMAIN);
  if (domain != AF_UNIX) read_level(IPPROTO_IP, kIp);
  if (domain == AF_INET6) read_level(IPPROTO_IPV6, kIpv6);
  if (int_option(fd, SO_PROTOCOL) == IPPROTO_TCP) {
    read_level(IPPROTO_TCP, kTcpLevel);
  } else if (domain != AF_UNIX) {
    read_level(IPPROTO_IP, kIpMulticast);
    if (domain == AF_INET6) read_level(IPPROTO_IPV6, kIpv6Multicast);
  }
  return options;
}

}  // namespace hkc::host::files
