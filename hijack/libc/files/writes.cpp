// Changing the contents of files through descriptors.
#include "hijack/libc/files/writes.h"

#include <aio.h>
#include <asm/ioctls.h>
#include <linux/aio_abi.h>
#include <linux/falloc.h>
#include <linux/fs.h>
#include <poll.h>
#include <unistd.h>

#include <climits>

#include "hijack/libc/ids/calls.h"
#include "hijack/libc/registrations.h"
#include "hijack/libc/transfers.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/inotify/held_events.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::hijack {
namespace {

using history::Change;

constexpr uint64_t kToTheEnd = UINT64_MAX / 2;

Change write_of(int fd, int64_t offset, uint64_t length) {
  return {.kind = Change::Kind::write, .fd = fd, .offset = offset, .length = std::min(length, kToTheEnd)};
}

int64_t offset_of(const Call& call) { return call.get<int64_t>('@', Change::kAtFileOffset); }

[[gnu::flatten]] long writes(Call& call) {
  const iovec data = {call.get<void*>('b'), call.get<size_t>('n')};
  const auto write = [&](size_t skipped) {
    return transfer_all(call.fd(), POLLOUT, data.iov_len - skipped, [&](size_t done) {
      call.set('b', static_cast<char*>(data.iov_base) + skipped + done);
      call.set('n', data.iov_len - skipped - done);
      return call();
    });
  };
  const Change change = write_of(call.fd(), offset_of(call), data.iov_len);
  if (call.is_apps()) return write_for_app(change, {&data, 1}, write);
  // hkc's messages count as the job's, or they would keep a restart from cutting its log back.
  return change.fd == STDERR_FILENO ? Call::record(change, [&] { return write(0); }) : write(0);
}

long append_rest(int fd, std::span<const iovec> pieces, size_t skipped) {
  long done = 0;
  for (const iovec& piece : pieces) {
    const size_t from = std::min(skipped, piece.iov_len);
    skipped -= from;
    const size_t size = piece.iov_len - from;
    const long result = from_raw(sys::call(SYS_write, fd, static_cast<char*>(piece.iov_base) + from, size));
    if (result < 0) return done != 0 ? done : result;
    done += result;
    if (static_cast<size_t>(result) < size) break;
  }
  return done;
}

long writes_pieces(Call& call) {
  const int count = call.get<int>('n');
  if (!call.is_apps() || count < 0 || count > IOV_MAX || call.get<void*>('b') == nullptr) return call();
  const std::span pieces(call.get<const iovec*>('b'), count);
  uint64_t length = 0;
  for (const iovec& piece : pieces) length += piece.iov_len;
  Change change = write_of(call.fd(), offset_of(call), length);
  if ((call.get<int>('o') & RWF_APPEND) != 0) change.flags = O_APPEND;
  return write_for_app(change, pieces, [&](size_t skipped) {
    if (skipped != 0) return append_rest(change.fd, pieces, skipped);
    return transfer_pieces(change.fd, POLLOUT, pieces, [&](std::span<const iovec> rest, bool is_later) {
      if (is_later && change.offset != Change::kAtFileOffset) return 0L;
      call.set('b', rest.data());
      call.set('n', rest.size());
      return call();
    });
  });
}

// Here the offset is behind a pointer, which may be null.
long copies(Call& call) {
  const auto* offset = call.get<const int64_t*>('@');
  const auto size = call.get<size_t>('n');
  // Only sendfile waits until it has moved all. The kernel moves the offsets on.
  const auto copy = [&] {
    return transfer_all(call.fd(), POLLOUT, call.number() == SYS_sendfile ? size : 0, [&](size_t done) {
      call.set('n', size - done);
      return call();
    });
  };
  return call.recorded(write_of(call.fd(), offset != nullptr ? *offset : Change::kAtFileOffset, size), copy);
}

long truncates(Call& call) {
  const history::At at = call.path();
  const int result = call.recorded(
      {.kind = Change::Kind::resize, .fd = call.fd(), .at = at, .length = call.get<uint64_t>('n')});
  if (result == 0 && at.path != nullptr && call.is_apps()) host::files::note_written(at.folder, at.path);
  return result;
}

Change allocation(const Call& call) {
  const int mode = call.get<int>('o');
  const auto length = call.get<uint64_t>('n');
  // It cuts nothing, and what it adds is no append, even on a descriptor with O_APPEND.
  if ((mode & ~FALLOC_FL_UNSHARE_RANGE) == 0)
    return {.kind = Change::Kind::resize, .fd = call.fd(), .length = kToTheEnd};
  if ((mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_UNSHARE_RANGE)) == 0)
    return write_of(call.fd(), offset_of(call), 0);
  const bool shifts = (mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) != 0;
  return write_of(call.fd(), offset_of(call), shifts ? kToTheEnd : length);
}

long allocates(Call& call) { return call.recorded(allocation(call)); }

// It returns its error, and leaves errno alone.
long allocates_by_posix(Call& call) {
  const int before = errno;
  int failure = 0;
  call.recorded(allocation(call), [&] {
    errno = failure = call();
    return failure == 0 ? 0 : -1;
  });
  errno = before;
  return failure;
}

long controls_device(Call& call) {
  if (const std::optional<long> result = control_device_with_ids(call)) return *result;
  const auto request = call.argument<unsigned>(1);
  if (request == FIONREAD && call.is_apps()) {
    const auto result = static_cast<int>(call());
    if (result == 0) host::count_held_events(call.fd(), *call.argument<int*>(2));
    return result;
  }
  if (request == FICLONE) return call.recorded(write_of(call.fd(), 0, kToTheEnd));
  const auto* range = call.argument<const file_clone_range*>(2);
  if (request != FICLONERANGE || range == nullptr) return call();
  return call.recorded(
      write_of(call.fd(), range->dest_offset, range->src_length != 0 ? range->src_length : kToTheEnd));
}

// An asynchronous write is recorded when it is submitted. Nothing tells where an append will come to lie.
void record_submitted(int fd, int64_t offset, uint64_t length) {
  if (!history::is_recording()) return;
  const long flags = sys::call(SYS_fcntl, fd, F_GETFL);
  if (flags < 0) return;
  if ((flags & O_APPEND) == 0) {
    Call::record(write_of(fd, offset, length), [&] { return static_cast<long>(length); });
    return;
  }
  char path[PATH_MAX] = {};
  sys::call(SYS_readlink, sys::FixedText<48>("/proc/thread-self/fd/{}", fd).c_str(), path, sizeof path - 1);
  if (path[0] == '/') history::note_lost(path, "the program appended to it asynchronously");
}

void record_submitted(const aiocb& request) {
  record_submitted(request.aio_fildes, request.aio_offset, request.aio_nbytes);
}

long submits_write(Call& call) {
  record_submitted(*call.get<const aiocb*>('b'));
  return may_start_helper_thread(call);
}

long submits_list(Call& call) {
  for (const aiocb* request : std::span(call.get<const aiocb**>('b'), std::max(call.get<int>('n'), 0))) {
    if (request != nullptr && request->aio_lio_opcode == LIO_WRITE) record_submitted(*request);
  }
  return may_start_helper_thread(call);
}

long submits_to_kernel(Call& call) {
  for (const iocb* request : std::span(call.get<const iocb**>('b'), std::max(call.get<long>('n'), 0L))) {
    uint64_t length = request->aio_lio_opcode == IOCB_CMD_PWRITE ? request->aio_nbytes : 0;
    if (request->aio_lio_opcode == IOCB_CMD_PWRITEV) {
      for (const iovec& piece :
           std::span(reinterpret_cast<const iovec*>(request->aio_buf), request->aio_nbytes))
        length += piece.iov_len;
    }
    if (length != 0) record_submitted(request->aio_fildes, request->aio_offset, length);
  }
  return call();
}

}  // namespace

HKC_WRAPPER(write, "fbn", writes)
HKC_WRAPPER(pwrite64, "fbn@", writes)
HKC_WRAPPER(writev, "fbn", writes_pieces)
HKC_WRAPPER(pwritev, "fbn@", writes_pieces)
HKC_FUNCTION(pwritev2, "fbn@o", writes_pieces)
HKC_SYSTEM_CALL(pwritev2, SYS_pwritev2, "fbn@-o", writes_pieces)
HKC_WRAPPER(sendfile, "f--n", copies)
HKC_WRAPPER(splice, "--f@n", copies)
HKC_WRAPPER(copy_file_range, "--f@n", copies)
HKC_WRAPPER(truncate, "pn", truncates)
HKC_WRAPPER(ftruncate, "fn", truncates)
HKC_WRAPPER(fallocate, "fo@n", allocates)
HKC_FUNCTION(posix_fallocate, "f@n", allocates_by_posix)
HKC_WRAPPER(ioctl, "f", controls_device)
HKC_FUNCTION(aio_write, "b", submits_write)
HKC_FUNCTION_OF("GLIBC_2.4", lio_listio, "-bn", submits_list)
HKC_SYSTEM_CALL(io_submit, SYS_io_submit, "-nb", submits_to_kernel)

HKC_ALIAS(pwrite, pwrite64)
HKC_ALIAS(pwritev64, pwritev)
HKC_ALIAS(pwritev64v2, pwritev2)
HKC_ALIAS(sendfile64, sendfile)
HKC_ALIAS(truncate64, truncate)
HKC_ALIAS(ftruncate64, ftruncate)
HKC_ALIAS(fallocate64, fallocate)
HKC_ALIAS(posix_fallocate64, posix_fallocate)
HKC_ALIAS(aio_write64, aio_write)
HKC_ALIAS(lio_listio64, lio_listio)

}  // namespace hkc::hijack
