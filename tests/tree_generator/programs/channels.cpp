// Scenes in which bytes lie unread between two processes.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "tests/tree_generator/programs/actor.h"
#include "tests/tree_generator/programs/scenes.h"

namespace random_tree {
namespace {

constexpr int kPieces = 3;

std::string piece_of(int key, int index, int longest) {
  std::string bytes(1 + mix(key + index) % longest, '\0');
  for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = static_cast<char>((at + key) * 2654435761U >> 13);
  return bytes;
}

// Both of these take their own end, the other end or -1, a key for the bytes, and the longest piece.
int send_pieces(const Arguments& arguments) {
  const auto [fd, other, key, longest, is_message, unused] = arguments;
  close(other);
  for (int index = 0; index < kPieces; ++index) {
    const std::string piece = piece_of(key, index, longest);
    expect_equal(write(fd, piece.data(), piece.size()), piece.size(), "what was written");
    coin() ? interlude() : step();
  }
  if (coin()) shutdown(fd, SHUT_WR);
  step();
  return must(close(fd));
}

int receive_pieces(const Arguments& arguments) {
  const auto [fd, other, key, longest, is_message, unused] = arguments;
  close(other);
  for (int index = 0; index < kPieces; ++index) {
    coin() ? interlude() : step();
    const std::string wanted = piece_of(key, index, longest);
    std::string piece(wanted.size() + is_message, '\0');
    for (size_t done = 0; done < wanted.size();) {
      const ssize_t got = read(fd, piece.data() + done, piece.size() - done);
      expect(is_message ? got == std::ssize(wanted) : got > 0, "a piece comes");
      done += got;
    }
    expect(piece.starts_with(wanted), "the piece is what was sent");
    note("received " + std::to_string(wanted.size()));
  }
  step();
  if (char byte = 0; !is_message) expect_equal(read(fd, &byte, 1), 0, "what follows the last piece");
  return must(close(fd));
}

// The first end reads. Either end may be this process's, or neither.
void transfer(std::array<int, 2> ends, int longest, bool is_message) {
  const int key = pick(1 << 30);
  const Arguments receiver{ends[0], ends[1], key, longest, is_message};
  const Arguments sender{ends[1], ends[0], key, longest, is_message};
  const int own_part = pick(3);
  std::vector<pid_t> children;
  if (own_part != 0) children.push_back(start(receive_pieces, receiver));
  if (own_part != 1) children.push_back(start(send_pieces, sender));
  if (own_part == 0) receive_pieces(receiver);
  if (own_part == 1) send_pieces(sender);
  if (own_part == 2) close(ends[0]), close(ends[1]);
  for (const pid_t child : children) expect_end(child);
}

// Returns the listener.
template <class Address>
int connect_through(int family, Address address, std::array<int, 2>& ends) {
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = must(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  must(bind(listener, generic, size));
  must(listen(listener, 4));
  must(getsockname(listener, generic, &size));
  step();
  ends[0] = must(socket(family, SOCK_STREAM, 0));
  must(connect(ends[0], generic, size));
  ends[1] = must(accept(listener, nullptr, nullptr));
  if (coin()) std::swap(ends[0], ends[1]);
  if (coin()) return listener;
  close(listener);
  return -1;
}

int post_events(const Arguments& arguments) {
  for (int round = 1; round <= kPieces; ++round) {
    must(eventfd_write(arguments[0], round));
    interlude();
  }
  return 0;
}

}  // namespace

void stream() {
  std::array<int, 2> ends{};
  int listener = -1;
  const std::string name = new_name();
  const int kind = pick(6);
  note("of kind " + std::to_string(kind));
  if (kind == 0) {
    must(pipe(ends.data()));
  } else if (kind == 1) {
    must(mkfifo(name.c_str(), 0600));
    ends[0] = must(open(name.c_str(), O_RDONLY | O_NONBLOCK));
    ends[1] = must(open(name.c_str(), O_WRONLY));
    must(fcntl(ends[0], F_SETFL, 0));
  } else if (kind == 2) {
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()));
  } else if (kind == 3) {
    sockaddr_un address{.sun_family = AF_UNIX};
    name.copy(address.sun_path, sizeof address.sun_path - 1);
    listener = connect_through(AF_UNIX, address, ends);
  } else {
    listener = connect_through(
        AF_INET, sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}, ends);
  }
  transfer(ends, coin() ? 5'000 : 400'000, false);
  close(listener);
  if (kind == 1 || kind == 3) must(unlink(name.c_str()));
}

void messages() {
  std::array<int, 2> ends{};
  must(socketpair(AF_UNIX, coin() ? SOCK_DGRAM : SOCK_SEQPACKET, 0, ends.data()));
  transfer(ends, 20'000, true);
}

// NOLINTBEGIN(bugprone-command-processor)
void shell_pipeline() {
  const int key = pick(1 << 30);
  const int longest = coin() ? 5'000 : 200'000;
  const std::string sender = command_for(send_pieces, {STDOUT_FILENO, -1, key, longest}) + " | cat";
  if (coin()) {
    const std::string receiver = command_for(receive_pieces, {STDIN_FILENO, -1, key, longest});
    return expect_equal(system((sender + " | " + receiver + " && exit 3").c_str()), W_EXITCODE(3, 0),
                        "system");
  }
  FILE* output = popen((sender + "; exit 4").c_str(), "r");
  expect(output != nullptr, "popen succeeds");
  receive_pieces({must(dup(fileno(output))), -1, key, longest});
  expect_equal(pclose(output), W_EXITCODE(4, 0), "pclose");
}
// NOLINTEND(bugprone-command-processor)

void events() {
  const int counter = must(eventfd(0, 0));
  const int set = must(epoll_create1(coin() ? EPOLL_CLOEXEC : 0));
  epoll_event event{.events = EPOLLIN, .data = {.u64 = 77}};
  must(epoll_ctl(set, EPOLL_CTL_ADD, counter, &event));
  const pid_t child = start(post_events, {counter});
  interlude();
  eventfd_t sum = 0;
  for (eventfd_t count = 0; sum < kPieces * (kPieces + 1) / 2; sum += count) {
    event = {};
    expect_equal(TEMP_FAILURE_RETRY(epoll_wait(set, &event, 1, -1)), 1, "the number of events");
    expect_equal(event.data.u64, 77, "the event's tag");
    must(eventfd_read(counter, &count));
  }
  expect_end(child);
  expect_equal(epoll_wait(set, &event, 1, 0), 0, "the number of events at the end");
  note("counted " + std::to_string(sum));
  close(set);
  close(counter);
}

}  // namespace random_tree
