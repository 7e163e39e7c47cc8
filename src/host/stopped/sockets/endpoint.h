// One end of a TCP connection or of a datagram's way, in a form that is the same for an IPv4 socket and for
// an IPv6 one that talks to it.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace hkc::host::files {

struct Endpoint {
  std::array<uint32_t, 4> host{};  // In network order. An IPv4 address is held as ::ffff:a.b.c.d.
  uint16_t port = 0;               // In network order.
  uint32_t scope = 0;              // The interface of a link-local address.

  // From the bytes of a sockaddr_in or sockaddr_in6.
  static Endpoint of(std::string_view address);
  // The same for a socket of `domain`.
  std::string address(int domain) const;

  bool is_ipv4() const;
  bool is_loopback() const;
  bool is_wildcard() const;
  // Whether it names one interface of this machine, and so no group and no broadcast.
  bool is_local() const;
  // The family of the simplest socket that can have it.
  int domain() const;
  Endpoint on_loopback() const;
  Endpoint on_any_port() const { return {host, 0, scope}; }

  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace hkc::host::files
