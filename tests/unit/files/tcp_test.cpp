#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cstdlib>
#include <random>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/endpoint.h"
#include "src/host/stopped/sockets/options.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Tcp = RoundTrip;

Endpoint endpoint(const char* host) {
  Endpoint end;
  inet_pton(AF_INET6, host, end.host.data());
  return end;
}

const Endpoint kLocalhost = endpoint("::ffff:127.0.0.1");

struct Link {
  int listener = -1;
  int client = -1;
  int server = -1;
};

// The listener is -1 if this machine lacks the address.
Link link_at(const Endpoint& place = kLocalhost, int client_domain = AF_INET, int server_domain = AF_INET,
             int buffer_size = 0) {
  Link link{socket(server_domain, SOCK_STREAM, 0), socket(client_domain, SOCK_STREAM, 0)};
  for (const int fd : {link.listener, link.client}) {
    for (const int name : {SO_SNDBUF, SO_RCVBUF}) {
      if (buffer_size != 0) set_int_option(fd, SOL_SOCKET, name, buffer_size);
    }
  }
  const std::string address = place.address(server_domain);
  if (bind(link.listener, as_sockaddr(address), address.size()) != 0) return {};
  must(listen(link.listener, 5), "listen");
  const std::string target = Endpoint::of(local_address(link.listener)).address(client_domain);
  must(connect(link.client, as_sockaddr(target), target.size()), "connect");
  link.server = accept(link.listener, nullptr, nullptr);
  return link;
}

// One direction of a connection, in which each byte tells its position.
struct Numbered {
  int from;
  int to;
  size_t sent = 0;
  size_t received = 0;

  static std::string_view at(size_t position, size_t size) {
    constexpr size_t kPeriod = 1'000'003;
    static const std::string bytes = [] {
      std::string period(kPeriod, '\0');
      std::ranges::generate(period, std::minstd_rand(1));
      return period + period;
    }();
    return std::string_view(bytes).substr(position % kPeriod, size);
  }

  void fill(size_t piece = 1 << 19) {
    for (pollfd room{from, POLLOUT, 0}; poll(&room, 1, 2) >= 0;) {
      const size_t before = sent;
      for (long n = 0; (n = send(from, at(sent, piece).data(), piece, MSG_DONTWAIT)) > 0;) sent += n;
      if (sent == before) return;
    }
  }

  testing::AssertionResult read(size_t most = SIZE_MAX) {
    for (const size_t goal = received + std::min(most, sent - received); received < goal;) {
      const std::string bytes = take(to, std::min<size_t>(goal - received, 1 << 19));
      if (bytes.empty() || bytes != at(received, bytes.size()))
        return testing::AssertionFailure() << "wrong at " << received << " of " << sent;
      received += bytes.size();
    }
    return testing::AssertionSuccess();
  }
};

void expect_talks(const Link& link) {
  put(link.client, "ping");
  EXPECT_EQ(take(link.server), "ping");
  put(link.server, "pong");
  EXPECT_EQ(take(link.client), "pong");
}

std::vector<Endpoint> own_addresses() {
  std::vector<Endpoint> all;
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  for (const ifaddrs* item = list; item != nullptr; item = item->ifa_next) {
    const int family = item->ifa_addr == nullptr ? 0 : item->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    all.push_back(Endpoint::of({reinterpret_cast<const char*>(item->ifa_addr),
                                family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)}));
  }
  freeifaddrs(list);
  return all;
}

TEST_F(Tcp, ConnectionsAtEveryAddressKeepTheirBytesAndOptions) {
  for (const Endpoint& place : own_addresses()) {
    for (const auto& [client_domain, server_domain] :
         {std::pair(AF_INET, AF_INET), {AF_INET, AF_INET6}, {AF_INET6, AF_INET}, {AF_INET6, AF_INET6}}) {
      if (!place.is_ipv4() && (client_domain == AF_INET || server_domain == AF_INET)) continue;
      if (!Fd(socket(std::max(client_domain, server_domain), SOCK_STREAM, 0))) continue;
      const Link link = link_at(place, client_domain, server_domain);
      if (link.listener < 0) continue;
      const std::string served_at = local_address(link.server);
      SCOPED_TRACE(address_text(served_at));
      set_int_option(link.client, IPPROTO_TCP, TCP_CORK, 1);
      set_int_option(link.server, IPPROTO_TCP, TCP_KEEPIDLE, 77);
      const auto idle = read_option(link.server, IPPROTO_TCP, TCP_KEEPIDLE);
      put(link.client, "question");
      put(link.server, "answer");
      round_trip();
      round_trip();
      EXPECT_EQ(take(link.server), "question");
      EXPECT_EQ(take(link.client), "answer");
      EXPECT_EQ(local_address(link.server), served_at);
      EXPECT_EQ(int_option(link.client, SO_DOMAIN), client_domain);
      EXPECT_EQ(read_option(link.server, IPPROTO_TCP, TCP_KEEPIDLE), idle);
      EXPECT_EQ(read_option(link.client, IPPROTO_TCP, TCP_CORK).value_or("")[0], 1);
      set_int_option(link.client, IPPROTO_TCP, TCP_CORK, 0);
      expect_talks(link);
      die();
    }
  }
}

TEST_F(Tcp, BuffersThatAreAlwaysFullLoseNothing) {
  const char* asked = std::getenv("TEST_TCP_ROUNDS");
  const int rounds = asked == nullptr ? 6 : std::stoi(asked);
  std::mt19937 random(1);
  for (const int buffer_size : {0, 16 << 10, 200 << 10}) {
    const Link link = link_at(kLocalhost, AF_INET, AF_INET, buffer_size);
    std::array<Numbered, 2> flows{{{link.client, link.server}, {link.server, link.client}}};
    const int send_size = int_option(link.client, SO_SNDBUF);
    for (int round = 0; round < rounds; ++round) {
      SCOPED_TRACE(fmt::format("buffers of {}, round {}", buffer_size, round));
      for (Numbered& flow : flows) flow.fill(size_t{500} << random() % 11);
      expect_blocker_ = false;
      // A refused request is tried again, while the program reads on.
      for (std::string refused; !(refused = refusal()).empty();) {
        ASSERT_TRUE(says(refused, "try again"));
        for (Numbered& flow : flows) ASSERT_TRUE(flow.read((flow.sent - flow.received) / 4 + 1));
      }
      if (round % 3 == 2) round_trip();
      for (Numbered& flow : flows) ASSERT_TRUE(flow.read(random() % 2 * (random() % (2 << 20))));
    }
    for (Numbered& flow : flows) EXPECT_TRUE(flow.read());
    if (buffer_size != 0 && int_option(link.client, kBufferLocks) >= 0) {
      EXPECT_EQ(int_option(link.client, SO_SNDBUF), send_size);
    }
    expect_talks(link);
    die();
  }
}

TEST_F(Tcp, ASenderThatHasFinishedLeavesAllItSent) {
  for (const bool closes : {false, true}) {
    const Link link = link_at(kLocalhost, AF_INET, AF_INET, 100 << 10);
    Numbered flow{link.client, link.server};
    flow.fill();
    closes ? close(link.client) : shutdown(link.client, SHUT_WR);
    checkpoint();
    EXPECT_TRUE(Numbered(flow).read()) << "the checkpoint took nothing";
    die();
    restart();
    round_trip();
    EXPECT_TRUE(flow.read());
    EXPECT_EQ(take(link.server), "");
    if (!closes) {
      put(link.server, "reply");
      EXPECT_EQ(take(link.client), "reply");
    }
    die();
  }
}

TEST_F(Tcp, AConnectionThatHasEndedKeepsWhatIsUnread) {
  const Link link = link_at();
  put(link.client, "first");
  put(link.server, "second");
  shutdown(link.client, SHUT_WR);
  shutdown(link.server, SHUT_WR);
  round_trip();
  round_trip();
  EXPECT_EQ(take(link.server), "first");
  EXPECT_EQ(take(link.client), "second");
  EXPECT_EQ(take(link.server) + take(link.client), "");
}

TEST_F(Tcp, APeerThatOnlyStoppedSendingIsStillOutside) {
  const Link link = link_at();
  shutdown(link.client, SHUT_WR);
  const Bystander outsider([] {});
  close(link.client);
  EXPECT_TRUE(says(refusal(), "a TCP socket connected to 127.0.0.1:"));
}

TEST_F(Tcp, WhatTheKilledRunLeftDoesNotBlockItsListener) {
  const Link link = link_at();
  const std::string address = local_address(link.listener);
  checkpoint();
  close(link.server);  // The end that closes first is the one that lingers.
  die();
  restart();
  EXPECT_EQ(local_address(link.listener), address);
  expect_talks(link);
}

TEST_F(Tcp, PortsThatAreTakenAreReplaced) {
  const Link link = link_at();
  close(link.listener);
  put(link.client, "kept");
  checkpoint();
  const Bystander original([] {});
  die();
  restart();
  EXPECT_EQ(take(link.server), "kept");
  expect_talks(link);
}

TEST_F(Tcp, AnAddressThatThisHostLacksGivesWayToLoopback) {
  const Link link = link_at(endpoint("::ffff:127.77.66.55"));
  put(link.client, "kept");
  checkpoint();
  die();
  // To a block that is reserved for documentation. It is only bound, and nothing is sent there.
  const std::string here = "\x7f\x4d\x42\x37";
  for (size_t at = 0; (at = records_.find(here, at)) != std::string::npos;)
    records_.replace(at, 4, "\xcb\x00\x71\x37", 4);
  restart();
  EXPECT_TRUE(says(address_text(local_address(link.listener)), "203.0.113.55:"));
  EXPECT_EQ(take(link.server), "kept");
  expect_talks(link);
}

TEST_F(Tcp, UrgentDataIsWaitedFor) {
  const Link link = link_at();
  put(link.client, "before");
  send(link.client, "!", 1, MSG_OOB);
  put(link.client, "after");
  expect_blocker_ = false;
  EXPECT_TRUE(says(refusal(), "urgent data"));
  char byte = 0;
  EXPECT_EQ(recv(link.server, &byte, 1, MSG_OOB), 1);
  EXPECT_TRUE(says(refusal(), "urgent data")) << "a peek would stop at its place";
  EXPECT_EQ(take(link.server), "before");
  EXPECT_EQ(take(link.server), "after");
  EXPECT_EQ(refusal(), "");
}

}  // namespace
}  // namespace hkc::host::files
