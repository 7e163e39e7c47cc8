#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Socket = RoundTrip;

std::array<int, 2> new_pair(int type) {
  std::array<int, 2> fds{};
  must(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, fds.data()), "make a socket pair");
  return fds;
}

std::string loopback() {
  const sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

int bound(const std::string& address, int type) {
  const int fd = socket(as_sockaddr(address)->sa_family, type, 0);
  must(bind(fd, as_sockaddr(address), address.size()), "bind");
  if (type == SOCK_STREAM) must(listen(fd, 5), "listen");
  return fd;
}

int connected(const std::string& address, int type = SOCK_STREAM) {
  const int fd = socket(as_sockaddr(address)->sa_family, type, 0);
  must(connect(fd, as_sockaddr(address), address.size()), "connect");
  return fd;
}

void expect_serves(int listener, const std::string& address) {
  put(connected(address), "hello");
  EXPECT_EQ(take(accept(listener, nullptr, nullptr)), "hello");
}

void expect_closed_by_peer(int fd) {
  EXPECT_NE(poll_now(fd) & POLLHUP, 0);
  EXPECT_EQ(take(fd), "");
  EXPECT_EQ(send(fd, "x", 1, MSG_NOSIGNAL), -1);
  EXPECT_EQ(errno, EPIPE);
}

TEST_F(Socket, AFullStreamPairKeepsBothQueues) {
  const auto [a, b] = new_pair(SOCK_STREAM);
  std::string sent(4 << 20, '\0');
  for (size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<char>(i % 251);
  sent.resize(write(a, sent.data(), sent.size()));
  put(b, "back");
  shutdown(b, SHUT_WR);
  const int limit = int_option(a, SO_SNDBUF);
  checkpoint();
  EXPECT_EQ(int_option(b, SO_PEEK_OFF), -1);
  EXPECT_TRUE(take(b) == sent) << "the checkpoint consumed nothing";
  die();
  restart();
  EXPECT_EQ(int_option(a, SO_SNDBUF), limit);
  EXPECT_TRUE(take(b) == sent);
  EXPECT_EQ(take(a), "back");
  EXPECT_EQ(take(a), "");
  put(a, "more");
  EXPECT_EQ(take(b), "more");
}

TEST_F(Socket, MessagesKeepTheirBounds) {
  for (const int type : {SOCK_DGRAM, SOCK_SEQPACKET}) {
    const auto [a, b] = new_pair(type);
    const std::array<std::string, 4> messages{"one", "", std::string(100'000, 'x'), "last"};
    for (const std::string& message : messages) send(a, message.data(), message.size(), 0);
    checkpoint();
    expect_blocker_ = false;
    EXPECT_TRUE(says(refusal(), "an empty message")) << "a second peek would miss it";
    die();
    restart();
    for (const std::string& message : messages) EXPECT_TRUE(take(b) == message) << message.size();
    EXPECT_EQ(poll_now(b), 0);
    EXPECT_EQ(refusal(), "");
  }
}

TEST_F(Socket, APairWithOneEndClosedKeepsWhatWasSent) {
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    const auto [a, b] = new_pair(type);
    put(a, "bye");
    close(a);
    round_trip();
    EXPECT_EQ(take(b), "bye");
    expect_closed_by_peer(b);
  }
}

TEST_F(Socket, APeerThatClosedWithDataUnreadStillResets) {
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    const auto [a, b] = new_pair(type);
    put(b, "unread");
    close(a);
    round_trip();
    char byte = 0;
    EXPECT_EQ(read(b, &byte, 1), -1);
    EXPECT_EQ(errno, ECONNRESET);
    expect_closed_by_peer(b);
  }
}

TEST_F(Socket, DescriptorsInFlightAreRefused) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  const msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  *CMSG_FIRSTHDR(&message) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  ASSERT_EQ(sendmsg(new_pair(SOCK_STREAM)[0], &message, 0), 1);
  const auto before = list_fds();
  expect_blocker_ = false;
  EXPECT_TRUE(says(refusal(), "descriptors on their way"));
  EXPECT_EQ(list_fds(), before);
}

TEST_F(Socket, ListenersKeepTheirAddressesAndOptions) {
  const std::array listeners{bound(loopback(), SOCK_STREAM), bound(unix_address("relative"), SOCK_STREAM),
                             bound(unix_address(dir_ / "absolute"), SOCK_STREAM),
                             bound(unix_address('\0' + dir_.path()), SOCK_STREAM)};
  const int datagrams = bound(loopback(), SOCK_DGRAM);
  const int unbound = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  const int size = 30000;
  setsockopt(listeners[0], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(listeners[0], SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(unbound, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(datagrams, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
  const auto state = [&] {
    std::vector<std::string> all;
    for (int fd = listeners[0]; fd <= unbound; ++fd) {
      all.push_back(local_address(fd));
      for (const SocketOption& option : read_options(fd)) all.push_back(option.value);
    }
    return all;
  };
  const std::vector<std::string> before = state();
  round_trip();
  EXPECT_EQ(state(), before);
  for (const int listener : listeners) expect_serves(listener, local_address(listener));
  put(connected(local_address(datagrams), SOCK_DGRAM), "datagram");
  EXPECT_EQ(take(datagrams), "datagram");
}

TEST_F(Socket, AnAddressInUseStopsTheRestartAndItsOwnerSeesNothing) {
  for (const std::string& address : {loopback(), unix_address(dir_ / "socket")}) {
    const int listener = bound(address, SOCK_STREAM);
    checkpoint();
    EXPECT_TRUE(says(objection(), address_text(local_address(listener)) + " again: Address already in use"));
    EXPECT_EQ(poll_now(listener), 0);
    die();
  }
}

TEST_F(Socket, TheDriversNameMayBeInUse) {
  const int listener = bound(unix_address('\0' + ("cuda-uvmfd-" + dir_.path())), SOCK_STREAM);
  checkpoint();
  const Bystander original([] {});
  die();
  restart();
  EXPECT_EQ(int_option(listener, SO_ACCEPTCONN), 1);
}

TEST_F(Socket, AConnectionIsRefusedOrReset) {
  for (const std::string& wanted : {loopback(), unix_address(dir_ / "server")}) {
    const int listener = bound(wanted, SOCK_STREAM);
    const std::string address = local_address(listener);
    const Bystander server([] {});
    close(listener);
    const int client = connected(address);
    sockets_ = Sockets::refuse;
    EXPECT_TRUE(says(refusal(), "socket connected to " + address_text(address)));
    EXPECT_TRUE(says(refusal(), "HKC_SOCKETS=reset"));
    sockets_ = Sockets::reset;
    round_trip();
    sockets_ = Sockets::refuse;
    round_trip();
    expect_closed_by_peer(client);
    die();
  }
}

TEST_F(Socket, AcceptedUnixConnectionsKeepTheirNamesAndQueues) {
  for (const std::string& address : {unix_address(dir_ / "named"), unix_address('\0' + dir_.path())}) {
    const int listener = bound(address, SOCK_STREAM);
    const int client = connected(address);
    const int server = accept(listener, nullptr, nullptr);
    put(client, "question");
    put(server, "answer");
    round_trip();
    round_trip();
    EXPECT_EQ(local_address(server), local_address(listener));
    EXPECT_EQ(peer_address(client), local_address(listener));
    EXPECT_EQ(take(server), "question");
    EXPECT_EQ(take(client), "answer");
    expect_serves(listener, address);
    die();
  }
}

TEST_F(Socket, NamesOutliveTheirFilesAndTheirListeners) {
  const std::string address = unix_address(dir_ / "gone");
  const int listener = bound(address, SOCK_STREAM);
  const int client = socket(AF_UNIX, SOCK_STREAM, 0);
  const std::string own = unix_address('\0' + dir_.path());
  ASSERT_EQ(bind(client, as_sockaddr(own), own.size()), 0);
  ASSERT_EQ(connect(client, as_sockaddr(address), address.size()), 0);
  const int server = accept(listener, nullptr, nullptr);
  const std::string name = local_address(listener);
  ASSERT_EQ(unlink((dir_ / "gone").c_str()), 0);
  round_trip();
  EXPECT_EQ(local_address(listener), name);
  close(listener);
  round_trip();
  EXPECT_EQ(peer_address(client), name);
  EXPECT_EQ(peer_address(server), own);
  EXPECT_NE(access((dir_ / "gone").c_str(), F_OK), 0);
}

TEST_F(Socket, ARenamedFileLeadsToItsOwnSocket) {
  const std::string address = unix_address(dir_ / "name");
  const int renamed = bound(address, SOCK_STREAM);
  ASSERT_EQ(rename((dir_ / "name").c_str(), (dir_ / "final").c_str()), 0);
  const int replaced = bound(address, SOCK_STREAM);
  ASSERT_EQ(unlink((dir_ / "name").c_str()), 0);
  const int newest = bound(address, SOCK_STREAM);
  round_trip();
  expect_serves(renamed, unix_address(dir_ / "final"));
  expect_serves(newest, address);
  EXPECT_EQ(poll_now(replaced), 0);
}

TEST_F(Socket, ATcpErrorThatWasNotYetSeenComesBack) {
  const int listener = bound(loopback(), SOCK_STREAM);
  const std::string address = local_address(listener);
  const std::array clients{connected(address), connected(address)};
  for (const std::string_view last_words : {"", "part"}) {
    const Fd server(accept(listener, nullptr, nullptr));
    put(server.get(), last_words);
    const linger abruptly{1, 0};
    setsockopt(server.get(), SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
  }
  shutdown(listener, SHUT_RD);
  const int caller = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  ASSERT_EQ(connect(caller, as_sockaddr(address), address.size()), -1);
  close(listener);
  round_trip();
  round_trip();
  EXPECT_EQ(take(clients[1]), "part");
  for (const int fd : {clients[0], clients[1], caller}) EXPECT_EQ(int_option(fd, SO_ERROR), ECONNRESET);
}

TEST_F(Socket, AConnectionThatIsNotYetAcceptedIsWaitedFor) {
  for (const std::string& wanted : {loopback(), unix_address(dir_ / "server")}) {
    const int listener = bound(wanted, SOCK_STREAM);
    const int client = connected(local_address(listener));
    put(client, "result");
    sockets_ = Sockets::reset;
    EXPECT_TRUE(says(refusal(), "try again once it is accepted"));
    sockets_ = Sockets::refuse;
    close(client);
    EXPECT_TRUE(says(refusal(), "not yet accepted"));
    const int server = accept(listener, nullptr, nullptr);
    round_trip();
    EXPECT_EQ(take(server), "result");
    EXPECT_EQ(take(server), "");
    die();
  }
}

TEST_F(Socket, ManyPairsFindTheirPeers) {
  std::vector<std::array<int, 2>> pairs(100);
  for (auto& pair : pairs) pair = new_pair(SOCK_STREAM);
  round_trip();
  for (const auto& [a, b] : pairs) put(a, std::to_string(b));
  for (const auto& [a, b] : pairs) EXPECT_EQ(take(b), std::to_string(b));
}

TEST_F(Socket, AConnectedUdpSocketIsRefusedOnlyIfItLeadsOutside) {
  const int server = bound(loopback(), SOCK_DGRAM);
  const int client = connected(local_address(server), SOCK_DGRAM);
  const std::string address = local_address(client);
  const int mute = connected(local_address(server), SOCK_DGRAM);
  shutdown(mute, SHUT_WR);
  round_trip();
  EXPECT_EQ(send(mute, "x", 1, MSG_NOSIGNAL), -1);
  close(mute);
  EXPECT_EQ(local_address(client), address);
  put(client, "inside");
  EXPECT_EQ(take(server), "inside");

  const std::string outside = local_address(server);
  close(server);
  EXPECT_TRUE(says(refusal(), "a UDP socket connected to 127.0.0.1:"));
  sockets_ = Sockets::reset;
  round_trip();
  const int new_server = bound(outside, SOCK_DGRAM);
  put(client, "again");
  EXPECT_EQ(take(new_server), "again");
}

TEST_F(Socket, TheLaunchersPmiChannelComesBackClosed) {
  const auto [ours, theirs] = new_pair(SOCK_STREAM);
  const Bystander launcher([] {});
  close(theirs);
  setenv("PMI_FD", std::to_string(ours).c_str(), 1);
  note_inherited();
  unsetenv("PMI_FD");
  round_trip();
  expect_closed_by_peer(ours);
}

TEST_F(Socket, OtherFamiliesAreRefusedByName) {
  ASSERT_GE(socket(AF_NETLINK, SOCK_DGRAM, 0), 0);
  EXPECT_TRUE(says(refusal(), "a netlink socket"));
}

}  // namespace
}  // namespace hkc::host::files
