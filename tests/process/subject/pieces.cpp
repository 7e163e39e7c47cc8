// Vectored and multi-message calls, each of which a checkpoint finds half done.
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>
#include <functional>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

constexpr ssize_t kWhole = 1 << 20;

std::array<iovec, 4> pieces_of(char* data) {
  return {
      {{data, 1000}, {data + 1000, 0}, {data + 1000, kWhole / 2 - 1000}, {data + kWhole / 2, kWhole / 2}}};
}

msghdr message_of(iovec* pieces, size_t count) { return {nullptr, 0, pieces, count, nullptr, 0, 0}; }

std::array<int, 2> socket_pair(int type) {
  std::array<int, 2> ends{};
  CHECK(socketpair(AF_UNIX, type, 0, ends.data()) == 0);
  return ends;
}

}  // namespace

CASE(transfers_in_pieces) {
  char* const data = map(kWhole);
  fill(data, kWhole);
  auto pieces = pieces_of(data);
  const int file = memfd_create("source", 0);
  CHECK(write(file, data, kWhole) == kWhole);
  const std::function<bool(int)> senders[] = {
      [&](int fd) { return writev(fd, pieces.data(), pieces.size()) == kWhole; },
      [&](int fd) { return syscall(SYS_writev, fd, pieces.data(), pieces.size()) == kWhole; },
      [&](int fd) { return syscall(SYS_sendto, fd, data, kWhole, 0, nullptr, 0) == kWhole; },
      [&](int fd) {
        const msghdr message = message_of(pieces.data(), pieces.size());
        return sendmsg(fd, &message, 0) == kWhole;
      },
      [&](int fd) {
        mmsghdr two[] = {{message_of(pieces.data(), 3), 0}, {message_of(&pieces[3], 1), 0}};
        return sendmmsg(fd, two, 2, 0) == 2 && two[0].msg_len + two[1].msg_len == kWhole;
      },
      [&](int fd) {
        off_t offset = 0;
        return sendfile(fd, file, &offset, kWhole) == kWhole;
      }};
  std::vector<std::thread> threads;
  std::vector<int> readers;
  for (const auto& send : senders) {
    const auto [reader, writer] = socket_pair(SOCK_STREAM);
    readers.push_back(reader);
    threads.emplace_back([&send, fd = writer] { CHECK(send(fd)); });
  }

  const auto stream = socket_pair(SOCK_STREAM);
  const auto packets = socket_pair(SOCK_DGRAM);
  CHECK(write(stream[1], "abc", 3) == 3 && write(packets[1], "x", 1) == 1);
  threads.emplace_back([&] {
    std::array<char, 7> text{};
    iovec parts[] = {{text.data(), 2}, {&text[2], 4}};
    msghdr message = message_of(parts, 2);
    CHECK(recvmsg(stream[0], &message, MSG_WAITALL) == 6 && std::string(text.data()) == "abcdef");
  });
  threads.emplace_back([&] {
    std::array<char, 3> text{};
    iovec parts[] = {{text.data(), 1}, {&text[1], 1}};
    mmsghdr two[] = {{message_of(&parts[0], 1), 0}, {message_of(&parts[1], 1), 0}};
    CHECK(recvmmsg(packets[0], two, 2, 0, nullptr) == 2 && std::string(text.data()) == "xy");
  });
  usleep(50'000);
  await_checkpoint();

  CHECK(write(stream[1], "def", 3) == 3 && write(packets[1], "y", 1) == 1);
  char* const copy = map(kWhole);
  for (const int reader : readers)
    CHECK(recv(reader, copy, kWhole, MSG_WAITALL) == kWhole && memcmp(copy, data, kWhole) == 0);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace subject
