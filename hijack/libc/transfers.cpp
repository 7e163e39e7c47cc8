#undef _FORTIFY_SOURCE
#include "hijack/libc/transfers.h"

#include <linux/major.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hijack/libc/ids/calls.h"
#include "hijack/libc/next.h"
#include "src/ids/proc.h"
#include "src/sys/syscall.h"

extern "C" [[noreturn]] void __chk_fail();

namespace hkc::hijack {
namespace {

constinit Next<ssize_t(int, void*, size_t)> next_read("read");
constinit Next<ssize_t(int, void*, size_t, int, sockaddr*, socklen_t*)> next_recvfrom("recvfrom");
constinit Next<ssize_t(int, const void*, size_t, int, const sockaddr*, socklen_t)> next_sendto("sendto");
constinit Next<ssize_t(int, msghdr*, int)> next_recvmsg("recvmsg");
constinit Next<ssize_t(int, const msghdr*, int)> next_sendmsg("sendmsg");
constinit Next<int(int, sockaddr*, socklen_t*, int)> next_accept4("accept4");

[[gnu::constructor(101)]] void find_functions() {
  find_all(next_read, next_recvfrom, next_sendto, next_recvmsg, next_sendmsg, next_accept4);
}

bool is_stream(int fd) {
  int type = 0;
  socklen_t size = sizeof type;
  return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

// /dev/zero and /dev/urandom, which give all that is asked of them unless a signal comes.
bool is_endless(int fd) {
  struct stat status = {};
  return sys::call(SYS_fstat, fd, &status) == 0 && S_ISCHR(status.st_mode) &&
         major(status.st_rdev) == MEM_MAJOR;
}

}  // namespace

bool await_socket(int fd, short event) {
  const int before = errno;
  timeval limit = {};
  socklen_t size = sizeof limit;
  getsockopt(fd, SOL_SOCKET, event == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &limit, &size);
  errno = before;
  if (limit.tv_sec == 0 && limit.tv_usec == 0) return true;
  const timespec timeout = {limit.tv_sec, limit.tv_usec * 1000};
  pollfd wanted = {fd, event, 0};
  const int ready = ppoll(&wanted, 1, &timeout, nullptr);
  if (ready == 0) errno = EAGAIN;
  return ready > 0;
}

HKC_EXPORT ssize_t read(int fd, void* data, size_t size) {
  const ssize_t result = transfer_all(fd, POLLIN, size, [&](size_t done) -> ssize_t {
    return done && !is_endless(fd) ? 0 : next_read(fd, static_cast<char*>(data) + done, size - done);
  });
  if (result <= 0 || !ids::are_virtual() || caller_at(__builtin_return_address(0)) != Caller::app)
    return result;
  return static_cast<ssize_t>(ids::show_ids_in(fd, {static_cast<char*>(data), size}, result));
}

HKC_EXPORT ssize_t recvfrom(int fd, void* data, size_t size, int flags, sockaddr* from,
                            socklen_t* from_size) {
  const auto call = [&](size_t done) -> ssize_t {
    if (done && !is_stream(fd)) return 0;
    return next_recvfrom(fd, static_cast<char*>(data) + done, size - done, flags, from, from_size);
  };
  return transfer_all(fd, POLLIN, (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL ? size : 0, call);
}

HKC_EXPORT ssize_t recv(int fd, void* data, size_t size, int flags) {
  return recvfrom(fd, data, size, flags, nullptr, nullptr);
}

// What _FORTIFY_SOURCE makes of the three above.
HKC_EXPORT ssize_t __read_chk(int fd, void* data, size_t size, size_t room) {
  if (size > room) __chk_fail();
  return read(fd, data, size);
}

HKC_EXPORT ssize_t __recvfrom_chk(int fd, void* data, size_t size, size_t room, int flags, sockaddr* from,
                                  socklen_t* from_size) {
  if (size > room) __chk_fail();
  return recvfrom(fd, data, size, flags, from, from_size);
}

HKC_EXPORT ssize_t __recv_chk(int fd, void* data, size_t size, size_t room, int flags) {
  return __recvfrom_chk(fd, data, size, room, flags, nullptr, nullptr);
}

HKC_EXPORT ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to,
                          socklen_t to_size) {
  return transfer_all(fd, POLLOUT, size, [&](size_t done) {
    return next_sendto(fd, static_cast<const char*>(data) + done, size - done, flags, to, to_size);
  });
}

HKC_EXPORT ssize_t send(int fd, const void* data, size_t size, int flags) {
  return sendto(fd, data, size, flags, nullptr, 0);
}

HKC_EXPORT ssize_t recvmsg(int fd, msghdr* message, int flags) {
  const ssize_t result = retry_transfer(fd, POLLIN, [&] { return next_recvmsg(fd, message, flags); });
  if (result >= 0 && caller_at(__builtin_return_address(0)) == Caller::app) show_credentials(*message);
  return result;
}

HKC_EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  Credentials room;
  if (caller_at(__builtin_return_address(0)) == Caller::app) message = with_real_credentials(message, room);
  return retry_transfer(fd, POLLOUT, [&] { return next_sendmsg(fd, message, flags); });
}

HKC_EXPORT int accept4(int fd, sockaddr* from, socklen_t* from_size, int flags) {
  return retry_transfer(fd, POLLIN, [&] { return next_accept4(fd, from, from_size, flags); });
}

HKC_EXPORT int accept(int fd, sockaddr* from, socklen_t* from_size) {
  return accept4(fd, from, from_size, 0);
}

}  // namespace hkc::hijack
