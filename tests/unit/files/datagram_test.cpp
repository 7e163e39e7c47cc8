// Unread datagrams, and what else decides which ones a socket gets. All stays on the loopback interface.
#include <arpa/inet.h>
#include <linux/filter.h>
#include <net/if.h>
#include <poll.h>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/endpoint.h"
#include "src/host/stopped/sockets/options.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Datagrams = RoundTrip;
using Received = std::pair<std::string, std::string>;

std::string inet_address(const char* host) {
  sockaddr_in version4{AF_INET, 0, {}, {}};
  if (inet_pton(AF_INET, host, &version4.sin_addr) == 1)
    return {reinterpret_cast<const char*>(&version4), sizeof version4};
  sockaddr_in6 version6{AF_INET6, 0, 0, {}, 0};
  inet_pton(AF_INET6, host, &version6.sin6_addr);
  return {reinterpret_cast<const char*>(&version6), sizeof version6};
}

int datagram_socket(const std::string& address) {
  const int fd = socket(as_sockaddr(address)->sa_family, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  must(bind(fd, as_sockaddr(address), address.size()), "bind");
  return fd;
}

void send_to(int fd, const std::string& address, std::string_view bytes) {
  must(sendto(fd, bytes.data(), bytes.size(), 0, as_sockaddr(address), address.size()), "send");
}

// Each with its source.
std::vector<Received> receive_all(int fd) {
  std::vector<Received> all;
  for (std::string bytes(1 << 16, '\0');;) {
    sockaddr_storage source{};
    socklen_t size = sizeof source;
    const ssize_t got =
        recvfrom(fd, bytes.data(), bytes.size(), 0, reinterpret_cast<sockaddr*>(&source), &size);
    if (got < 0) return all;
    all.emplace_back(bytes.substr(0, got), address_text({reinterpret_cast<const char*>(&source), size}));
  }
}

TEST_F(Datagrams, UdpOnesKeepTheirOrderAndTheirSources) {
  for (const auto& [own, other] :
       {std::pair{"127.0.0.1", "127.0.0.1"}, {"0.0.0.0", "127.0.0.2"}, {"::", "127.0.0.1"}, {"::1", "::1"}}) {
    if (!attempt([&] { close(datagram_socket(inet_address(own))); })) continue;  // No IPv6 here.
    const int fd = datagram_socket(inet_address(own));
    set_int_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
    const Endpoint place{Endpoint::of(inet_address(other)).host, Endpoint::of(local_address(fd)).port};
    const int open = datagram_socket(inet_address(other));
    const int closed = datagram_socket(inet_address(other));
    send_to(open, place.address(place.domain()), "one");
    send_to(closed, place.address(place.domain()), "");
    send_to(fd, place.address(int_option(fd, SO_DOMAIN)), std::string(60'000, 'x'));
    send_to(open, place.address(place.domain()), "last");
    close(closed);
    checkpoint();
    const std::vector<Received> sent = receive_all(fd);
    ASSERT_EQ(sent.size(), 4U) << "the checkpoint consumed nothing";
    die();
    restart();
    const std::vector<Received> again = receive_all(fd);
    ASSERT_EQ(again.size(), 4U) << own;
    EXPECT_TRUE(again == sent) << own << ": " << again[2].second << " for " << sent[2].second;
    die();
  }
}

TEST_F(Datagrams, UnixOnesAndConnectedClientsComeBack) {
  for (const std::string& address :
       {unix_address(dir_ / "server"), unix_address("relative"), unix_address('\0' + dir_.path())}) {
    const int server = datagram_socket(address);
    const int named = datagram_socket(address + "-client");
    const int nameless = socket(AF_UNIX, SOCK_DGRAM, 0);
    for (const int fd : {named, nameless}) ASSERT_EQ(connect(fd, as_sockaddr(address), address.size()), 0);
    put(named, "one");
    put(nameless, "two");
    send_to(server, address + "-client", "answer");
    round_trip();
    round_trip();
    put(nameless, "three");
    EXPECT_EQ(receive_all(server), (std::vector<Received>{{"one", address_text(address + "-client")},
                                                          {"two", address_text("")},
                                                          {"three", address_text("")}}));
    EXPECT_EQ(receive_all(named), (std::vector<Received>{{"answer", address_text(address)}}));
    die();
  }
}

TEST_F(Datagrams, OneFromALiveOutsiderIsRefusedOrDropped) {
  const int fd = datagram_socket(inet_address("127.0.0.1"));
  const int theirs = datagram_socket(inet_address("127.0.0.1"));
  const std::string source = address_text(local_address(theirs));
  send_to(theirs, local_address(fd), "question");
  const Bystander outsider([&] { close(fd); });
  close(theirs);
  expect_blocker_ = false;
  EXPECT_TRUE(says(refusal(), "an unread datagram from " + source));
  sockets_ = Sockets::reset;
  round_trip();
  EXPECT_EQ(poll_now(fd), 0);
}

TEST_F(Datagrams, AFilterComesBackAndJudgesNothingTwice) {
  const int fd = datagram_socket(inet_address("127.0.0.1"));
  send_to(fd, local_address(fd), "before");
  constexpr uint32_t kUdpHeader = 8;
  sock_filter keep_two_bytes = BPF_STMT(BPF_RET | BPF_K, kUdpHeader + 2);
  const sock_fprog program{1, &keep_two_bytes};
  ASSERT_EQ(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program), 0);
  ASSERT_TRUE(set_int_option(fd, SOL_SOCKET, SO_LOCK_FILTER, 1));
  round_trip();
  send_to(fd, local_address(fd), "after");
  EXPECT_EQ(take(fd), "before");
  EXPECT_EQ(take(fd), "af");
  EXPECT_EQ(int_option(fd, SO_LOCK_FILTER), 1);
}

TEST_F(Datagrams, MulticastGroupsAndTheirSourcesComeBack) {
  struct Case {
    int level;
    const char *any, *group, *chosen_group, *source;
  };
  for (const Case& each : {Case{IPPROTO_IP, "127.0.0.1", "239.1.2.3", "232.1.2.3", "127.0.0.9"},
                           Case{IPPROTO_IPV6, "::1", "ff11::123", "ff31::124", "::1"}}) {
    if (!attempt([&] { close(datagram_socket(inet_address(each.any))); })) continue;
    const int fd = datagram_socket(inet_address(each.any));
    const int other = datagram_socket(inet_address(each.any));
    const auto stored = [](const char* host) { return address_as<sockaddr_storage>(inet_address(host)); };
    const group_req any{if_nametoindex("lo"), stored(each.group)};
    const group_source_req chosen{any.gr_interface, stored(each.chosen_group), stored(each.source)};
    ASSERT_EQ(setsockopt(fd, each.level, MCAST_JOIN_GROUP, &any, sizeof any), 0);
    ASSERT_EQ(setsockopt(fd, each.level, MCAST_JOIN_SOURCE_GROUP, &chosen, sizeof chosen), 0);
    round_trip();
    EXPECT_EQ(setsockopt(other, each.level, MCAST_LEAVE_GROUP, &any, sizeof any), -1);
    EXPECT_EQ(setsockopt(fd, each.level, MCAST_LEAVE_GROUP, &any, sizeof any), 0);
    EXPECT_EQ(setsockopt(fd, each.level, MCAST_LEAVE_SOURCE_GROUP, &chosen, sizeof chosen), 0);
    die();
  }
}

}  // namespace
}  // namespace hkc::host::files
