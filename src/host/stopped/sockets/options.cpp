#include "src/host/stopped/sockets/options.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <array>

namespace hkc::host::files {
namespace {

constexpr int kPassPidfd = 76;         // SO_PASSPIDFD
constexpr int kIpv6MulticastAll = 29;  // IPV6_MULTICAST_ALL
constexpr int kTcpInq = 36;            // TCP_INQ
constexpr int kUdpSegment = 103;       // UDP_SEGMENT
constexpr int kUdpGro = 104;           // UDP_GRO

constexpr std::array kGeneral{SO_REUSEADDR,      SO_REUSEPORT,   SO_KEEPALIVE,    SO_BROADCAST, SO_LINGER,
                              SO_OOBINLINE,      SO_SNDBUF,      SO_RCVBUF,       SO_RCVLOWAT,  SO_RCVTIMEO,
                              SO_SNDTIMEO,       SO_PASSCRED,    SO_TIMESTAMP,    SO_DONTROUTE, SO_PEEK_OFF,
                              SO_MARK,           SO_TIMESTAMPNS, SO_BINDTODEVICE, SO_PASSSEC,   kPassPidfd,
                              SO_RXQ_OVFL,       SO_NO_CHECK,    SO_TIMESTAMPING, SO_ZEROCOPY,  SO_BUSY_POLL,
                              SO_MAX_PACING_RATE};
constexpr std::array kIp{IP_TOS,           IP_TTL,
                         IP_FREEBIND,      IP_PKTINFO,
                         IP_RECVERR,       IP_RECVTOS,
                         IP_RECVTTL,       IP_MTU_DISCOVER,
                         IP_MULTICAST_ALL, IP_RECVORIGDSTADDR,
                         IP_RECVOPTS,      IP_TRANSPARENT,
                         IP_MINTTL,        IP_BIND_ADDRESS_NO_PORT};
constexpr std::array kIpv6{IPV6_V6ONLY,          IPV6_RECVPKTINFO,  IPV6_UNICAST_HOPS, IPV6_RECVERR,
                           IPV6_TCLASS,          kIpv6MulticastAll, IPV6_RECVHOPLIMIT, IPV6_RECVTCLASS,
                           IPV6_RECVORIGDSTADDR, IPV6_MTU_DISCOVER, IPV6_DONTFRAG};
// An accepted TCP socket shows its first packet's hops as these, and refuses to have them set.
constexpr std::array kIpMulticast{IP_MULTICAST_TTL, IP_MULTICAST_LOOP, IP_MULTICAST_IF};
constexpr std::array kIpv6Multicast{IPV6_MULTICAST_HOPS, IPV6_MULTICAST_LOOP, IPV6_MULTICAST_IF};
constexpr std::array kTcpLevel{TCP_NODELAY,       TCP_CORK,         TCP_KEEPIDLE,     TCP_KEEPINTVL,
                               TCP_KEEPCNT,       TCP_DEFER_ACCEPT, TCP_USER_TIMEOUT, TCP_FASTOPEN,
                               TCP_NOTSENT_LOWAT, TCP_SYNCNT,       TCP_LINGER2,      kTcpInq};
constexpr std::array kUdpLevel{UDP_CORK, kUdpSegment, kUdpGro};

// This option counts in instructions.
std::string filter_of(int fd) {
  socklen_t count = 0;
  if (getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, nullptr, &count) != 0 || count == 0) return {};
  std::string code(count * sizeof(sock_filter), '\0');
  return getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, code.data(), &count) == 0 ? code : "";
}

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
  if (int_option(fd, SO_PROTOCOL) == IPPROTO_UDP) read_level(IPPROTO_UDP, kUdpLevel);
  // After IP_TOS, which sets it too.
  if (domain != AF_UNIX) read_level(SOL_SOCKET, std::array{SO_PRIORITY});
  if (std::string code = filter_of(fd); !code.empty())
    options.push_back({SOL_SOCKET, SO_ATTACH_FILTER, std::move(code)});
  read_level(SOL_SOCKET, std::array{SO_LOCK_FILTER});
  return options;
}

bool has_hidden_filter(int fd) {
  socklen_t count = 0;
  return getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, nullptr, &count) != 0 && errno == EACCES;
}

}  // namespace hkc::host::files
