#undef _FORTIFY_SOURCE
#include "hijack/libc/transfers.h"

#include <linux/major.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "hijack/libc/hook.h"
#include "hijack/libc/ids/calls.h"
#include "src/host/stopped/inotify/held_events.h"
#include "src/host/stopped/self/process_times.h"
#include "src/ids/proc.h"

extern "C" [[noreturn]] void __chk_fail();

namespace hkc::hijack {

extern Hook hook_read, hook_recvfrom;

namespace {

// In these shapes, r is the size of the buffer, which _FORTIFY_SOURCE adds; a and s are an address and its
// size.

bool is_stream(int fd) {
  int type = 0;
  socklen_t size = sizeof type;
  return sys::call(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

// /dev/zero and /dev/urandom, which give all that is asked of them unless a signal comes.
bool is_endless(int fd) {
  struct stat status = {};
  return sys::call(SYS_fstat, fd, &status) == 0 && S_ISCHR(status.st_mode) &&
         major(status.st_rdev) == MEM_MAJOR;
}

bool waits_for_all(int flags) { return (flags & (MSG_WAITALL | MSG_PEEK | MSG_DONTWAIT)) == MSG_WAITALL; }

timespec timeout_of(int fd, short event) {
  timeval limit = {};
  socklen_t size = sizeof limit;
  sys::call(SYS_getsockopt, fd, SOL_SOCKET, event == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &limit, &size);
  return {limit.tv_sec, limit.tv_usec * 1000};
}

template <class GoesOn>
[[gnu::always_inline]] inline long transfer_buffer(Call& call, short event, const GoesOn& goes_on) {
  const std::span data(call.get<char*>('b'), call.get<size_t>('n'));
  return transfer_all(call.fd(), event, data.size(), [&](size_t done) {
    if (done != 0 && !goes_on()) return 0L;
    call.set('b', data.data() + done);
    call.set('n', data.size() - done);
    return call();
  });
}

[[gnu::flatten]] long reads(Call& call) {
  const std::span data(call.get<char*>('b'), call.get<size_t>('n'));
  const long size = transfer_buffer(call, POLLIN, [&] { return is_endless(call.fd()); });
  return call.is_apps() ? as_the_app_sees(call.fd(), data, size) : size;
}

long receives(Call& call) {
  return transfer_buffer(call, POLLIN,
                         [&] { return waits_for_all(call.get<int>('o')) && is_stream(call.fd()); });
}

long sends(Call& call) {
  return transfer_buffer(call, POLLOUT, [] { return true; });
}

long gets_random_bytes(Call& call) {
  return transfer_buffer(call, POLLIN, [] { return true; });
}

template <Hook& kUnchecked>
long checks_room(Call& call) {
  if (call.get<size_t>('n') > call.get<size_t>('r')) __chk_fail();
  return call.forward_to(kUnchecked, {call.fd(), call.get<long>('b'), call.get<long>('n'), call.get<int>('o'),
                                      call.get<long>('a'), call.get<long>('s')});
}

long reads_pieces(Call& call) {
  const auto read = [&](std::span<const iovec> pieces, bool is_later) {
    if (is_later && !is_endless(call.fd())) return 0L;
    call.set('b', pieces.data());
    call.set('n', pieces.size());
    return call();
  };
  const std::span pieces(call.get<const iovec*>('b'), call.get<unsigned>('n'));
  const long size = transfer_pieces(call.fd(), POLLIN, pieces, read);
  if (size <= 0 || static_cast<size_t>(size) > pieces[0].iov_len || !call.is_apps()) return size;
  return as_the_app_sees(call.fd(), {static_cast<char*>(pieces[0].iov_base), pieces[0].iov_len}, size);
}

// The kernel ends a message at passed descriptors, so only the part that has them needs the room for them.
long receive_all(Call& call, msghdr& message) {
  const size_t room = message.msg_controllen;
  const auto receive = [&](std::span<const iovec> pieces, bool is_later) {
    if (!is_later) return call();
    if (message.msg_controllen != 0 || (message.msg_flags & MSG_CTRUNC) != 0 || !is_stream(call.fd()))
      return 0L;
    msghdr rest{nullptr, 0, const_cast<iovec*>(pieces.data()), pieces.size(), message.msg_control, room, 0};
    call.set('b', &rest);
    const long result = call();
    if (result < 0) return result;
    message.msg_controllen = rest.msg_controllen;
    message.msg_flags |= rest.msg_flags;
    return result;
  };
  return transfer_pieces(call.fd(), POLLIN, {message.msg_iov, message.msg_iovlen}, receive);
}

long receives_message(Call& call) {
  auto* const message = call.get<msghdr*>('b');
  const long result = message != nullptr && waits_for_all(call.get<int>('o'))
                          ? receive_all(call, *message)
                          : retry_transfer(call.fd(), POLLIN, [&] { return call(); });
  if (result >= 0 && message != nullptr && call.is_apps()) show_credentials(*message);
  return result;
}

// Here k is how much of the message has been sent.
long sends_message(Call& call) {
  Credentials room;
  const auto* message = call.get<const msghdr*>('b');
  if (message == nullptr) return call();
  if (call.is_apps()) message = with_real_credentials(message, room);
  const auto send = [&](std::span<const iovec> pieces, bool is_later) {
    const msghdr rest{nullptr, 0, const_cast<iovec*>(pieces.data()), pieces.size(), nullptr, 0, 0};
    call.set('b', is_later ? &rest : message);
    return call();
  };
  return transfer_pieces(call.fd(), POLLOUT, {message->msg_iov, message->msg_iovlen}, send,
                         call.get<size_t>('k'));
}

constinit Hook rest_of_message{"fbok", sends_message, SYS_sendmsg, Next<long(long, ...)>("sendmsg")};

// A signal after the first message would leave an error on the socket, so the kernel never waits for a
// second.
long receives_messages(Call& call) {
  const std::span messages(call.get<mmsghdr*>('b'), call.get<unsigned>('n'));
  const int flags = call.get<int>('o');
  const auto* timeout = call.argument<const timespec*>(4);
  call.set('o', flags | MSG_WAITFORONE);
  for (size_t done = 0;;) {
    call.set('b', messages.data() + done);
    call.set('n', messages.size() - done);
    const long count = retry_transfer(call.fd(), POLLIN, [&] { return static_cast<int>(call()); });
    if (count <= 0) return done != 0 ? static_cast<long>(done) : count;
    done += count;
    if (done == messages.size() || (flags & (MSG_DONTWAIT | MSG_WAITFORONE | MSG_OOB)) != 0 ||
        (timeout != nullptr && sys::to_nanoseconds(*timeout) == 0))
      return static_cast<long>(done);
  }
}

// On a stream, the last message that counts as sent may be so only in part.
long sends_messages(Call& call) {
  const std::span messages(call.get<mmsghdr*>('b'), std::min<unsigned>(call.get<unsigned>('n'), UIO_MAXIOV));
  for (size_t done = 0;;) {
    call.set('b', messages.data() + done);
    call.set('n', messages.size() - done);
    const host::InterruptionWatch watch;
    const long count = retry_transfer(call.fd(), POLLOUT, [&] { return static_cast<int>(call()); });
    if (count <= 0) return done != 0 ? static_cast<long>(done) : count;
    done += count;
    if (!watch.by_hkc()) return static_cast<long>(done);
    mmsghdr& last = messages[done - 1];
    size_t whole = 0;
    for (const iovec& piece : std::span(last.msg_hdr.msg_iov, last.msg_hdr.msg_iovlen))
      whole += piece.iov_len;
    if (last.msg_len < whole) {
      last.msg_len = call.forward_to(rest_of_message, {call.fd(), reinterpret_cast<long>(&last.msg_hdr),
                                                       call.get<int>('o'), last.msg_len});
    }
    if (last.msg_len < whole || done == messages.size()) return static_cast<long>(done);
  }
}

long accepts(Call& call) {
  return retry_transfer(call.fd(), POLLIN, [&] { return static_cast<int>(call()); });
}

// The kernel goes on connecting. Asked again, it waits again, and calls the timeout EALREADY.
long connects(Call& call) {
  int tries = 0;
  const int result = retry([&] { return ++tries, static_cast<int>(call()); });
  if (result != 0 && tries > 1 && errno == EALREADY) errno = EINPROGRESS;
  return result;
}

}  // namespace

bool await_socket(int fd, short event) {
  const timespec timeout = timeout_of(fd, event);
  if (sys::to_nanoseconds(timeout) == 0) return true;
  pollfd wanted = {fd, event, 0};
  const int ready = ppoll(&wanted, 1, &timeout, nullptr);
  if (ready == 0) errno = EAGAIN;
  return ready > 0;
}

ssize_t as_the_app_sees(int fd, std::span<char> room, ssize_t size) {
  if (size > 0) size = from_raw(host::with_held_events(fd, room, size));
  if (size > 0 && ids::are_virtual()) size = static_cast<ssize_t>(ids::show_ids_in(fd, room, size));
  if (size > 0 && host::has_earlier_times()) size = static_cast<ssize_t>(host::show_times_in(fd, room, size));
  return size;
}

bool was_cut_for_nothing(int fd) {
  struct stat status = {};
  return host::may_be_woken_for_nothing() && (sys::call(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) == 0 &&
         sys::call(SYS_fstat, fd, &status) == 0 && !S_ISREG(status.st_mode) &&
         sys::to_nanoseconds(timeout_of(fd, POLLOUT)) == 0 && host::was_woken_for_nothing();
}

HKC_WRAPPER(read, "fbn", reads)
HKC_WRAPPER(readv, "fbn", reads_pieces)
HKC_WRAPPER(recvfrom, "fbno", receives)
HKC_FUNCTION(recv, "fbno", receives)
HKC_WRAPPER(recvmsg, "fbo", receives_message)
HKC_WRAPPER(recvmmsg, "fbno", receives_messages)
HKC_WRAPPER(sendto, "fbno", sends)
HKC_FUNCTION(send, "fbno", sends)
HKC_WRAPPER(sendmsg, "fbo", sends_message)
HKC_WRAPPER(sendmmsg, "fbno", sends_messages)
HKC_WRAPPER(accept, "f", accepts)
HKC_WRAPPER(accept4, "f", accepts)
HKC_WRAPPER(connect, "f", connects)
HKC_WRAPPER(getrandom, "bno", gets_random_bytes)
HKC_OWN(__read_chk, "fbnr", checks_room<hook_read>)
HKC_OWN(__recv_chk, "fbnro", checks_room<hook_recvfrom>)
HKC_OWN(__recvfrom_chk, "fbnroas", checks_room<hook_recvfrom>)

}  // namespace hkc::hijack
