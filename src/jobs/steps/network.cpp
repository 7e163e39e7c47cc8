#include "src/jobs/steps/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>

#include "src/jobs/name.h"

namespace hkc::jobs::steps {
namespace {

struct Interface {
  in_addr_t address = 0;
  in_addr_t mask = 0;
};

in_addr_t address_in(const sockaddr* address) {
  return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
}

std::vector<Interface> own_interfaces() {
  std::vector<Interface> found;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return found;
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_netmask != nullptr && each->ifa_addr->sa_family == AF_INET &&
        (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
      found.push_back({address_in(each->ifa_addr), address_in(each->ifa_netmask)});
  }
  freeifaddrs(all);
  return found;
}

// A host that has vanished is noticed after about a minute, unless data for it is under way.
void tune(int socket) {
  const auto set = [&](int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 20);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 8);
}

// An address that this host has too, such as that of a container's bridge, does not lead to another host.
std::vector<in_addr_t> addresses_to_try(const Ticket& ticket) {
  const std::vector<Interface> own = own_interfaces();
  std::vector<in_addr_t> addresses;
  for (const std::string& text : ticket.addresses) {
    if (const in_addr_t address = inet_addr(text.c_str());
        std::ranges::count(own, address, &Interface::address) == 0)
      addresses.push_back(address);
  }
  const bool has_all = addresses.empty();
  std::ranges::stable_partition(addresses, [&](in_addr_t address) {
    return std::ranges::any_of(
        own, [&](const Interface& each) { return ((each.address ^ address) & each.mask) == 0; });
  });
  if (has_all || ticket.host == host_name()) addresses.insert(addresses.begin(), htonl(INADDR_LOOPBACK));
  return addresses;
}

}  // namespace

Fd listen_for_tasks(Ticket& ticket) {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t size = sizeof address;
  auto* const plain = reinterpret_cast<sockaddr*>(&address);
  if (!listener || bind(listener.get(), plain, size) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), plain, &size) != 0)
    fail(os_error("can't listen for its tasks"));
  ticket = {host_name(), {}, ntohs(address.sin_port), random_word(), random_word()};
  for (const Interface& each : own_interfaces()) {
    std::array<char, INET_ADDRSTRLEN> text{};
    ticket.addresses.emplace_back(inet_ntop(AF_INET, &each.address, text.data(), text.size()));
  }
  return listener;
}

Fd accept_task(int listener) {
  Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (socket) tune(socket.get());
  return socket;
}

Result<Connection> connect_to_hub(const Ticket& ticket) {
  using namespace std::chrono_literals;
  for (const in_addr_t host : addresses_to_try(ticket)) {
    Fd own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(ticket.port), .sin_addr = {host}};
    if (connect(own.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
        errno != EINPROGRESS)
      continue;
    std::vector<pollfd> awaited{{own.get(), POLLOUT, 0}};
    poll_until(awaited, Clock::now() + 8s);
    if (awaited[0].revents != POLLOUT) continue;
    tune(own.get());
    Connection hub(std::move(own));
    const std::optional<Frame> first = hub.await(Clock::now() + 60s);
    if (first && first->kind == Kind::greeting && first->bytes == ticket.greeting) return hub;
  }
  return error("{} can't reach port {} of {}", host_name(), ticket.port, ticket.host);
}

}  // namespace hkc::jobs::steps
