#undef _FORTIFY_SOURCE
#include "hijack/libc/files/streams.h"

#include <link.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "hijack/libc/files/writes.h"
#include "hijack/libc/transfers.h"
#include "src/elf/loaded_object.h"

extern "C" int __vsnprintf_chk(char*, size_t, int, size_t, const char*, va_list) noexcept;

namespace hkc::hijack {

extern Hook hook_write;

namespace {

constinit Next<ssize_t(FILE*, const void*, ssize_t)> libc_write("_IO_file_write", "GLIBC_2.2.5");
constinit Next<ssize_t(FILE*, void*, ssize_t)> libc_read("_IO_file_read", "GLIBC_2.2.5");
constinit Next<off64_t(FILE*, off64_t, int)> libc_seek("_IO_file_seek", "GLIBC_2.2.5");
constinit Next<int(FILE*)> libc_close("_IO_file_close", "GLIBC_2.2.5");
constinit bool streams_are_hooked = false;

// libc's function writes all that it can. After a failure it returns a short count, and marks the stream.
ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const int old_error = stream->_flags & _IO_ERR_SEEN;
  ssize_t done = 0;
  // The rest is tried once more, so that the history hears of a full disk.
  for (bool first = true; done < size; first = false) {
    const iovec rest = {const_cast<char*>(static_cast<const char*>(data)) + done,
                        static_cast<size_t>(size - done)};
    const long written =
        write_for_app({.fd = stream->_fileno, .length = rest.iov_len}, {&rest, 1}, [&](size_t skipped) {
          stream->_flags = (stream->_flags & ~_IO_ERR_SEEN) | old_error;
          const ssize_t count =
              libc_write(stream, static_cast<char*>(rest.iov_base) + skipped, rest.iov_len - skipped);
          return count > 0 ? count : -1;
        });
    done += std::max(written, 0L);
    if (written < 0 || !first || (done < size && errno != ENOSPC && errno != EDQUOT)) break;
  }
  return done;
}

ssize_t read_stream(FILE* stream, void* data, ssize_t room) {
  const ssize_t size = libc_read(stream, data, room);
  return as_the_app_sees(stream->_fileno, {static_cast<char*>(data), static_cast<size_t>(room)}, size);
}

off64_t seek_stream(FILE* stream, off64_t offset, int whence) {
  const off64_t result = libc_seek(stream, offset, whence);
  if (offset != 0 || whence != SEEK_CUR) history::note_seek(stream->_fileno);
  return result;
}

int close_stream(FILE* stream) {
  history::note_closing(stream->_fileno);
  const int result = libc_close(stream);
  history::forget_descriptor(stream->_fileno);
  return result;
}

// Each slot is found by the address that it holds, since the tables' layout is libc's own affair.
template <class Function>
bool replace_slot(std::span<void*> slots, Next<Function>& original, Function* replacement) {
  const auto slot = std::ranges::find(slots, reinterpret_cast<void*>(original.find()));
  if (original.find() == nullptr || slot == slots.end()) return false;
  *slot = reinterpret_cast<void*>(replacement);
  return true;
}

bool hook_table(const char* name) {
  void** table = static_cast<void**>(elf::next_symbol(name, "GLIBC_2.2.5"));
  const auto libc = elf::LoadedObject::holding(table);
  if (!libc) return false;
  std::array<void*, 21> slots;
  std::copy_n(table, slots.size(), slots.begin());
  return replace_slot(slots, libc_write, write_stream) && replace_slot(slots, libc_seek, seek_stream) &&
         replace_slot(slots, libc_close, close_stream) && replace_slot(slots, libc_read, read_stream) &&
         libc->replace(table, slots);
}

[[gnu::constructor(102)]] void hook_streams() {
  streams_are_hooked = hook_table("_IO_file_jumps") && hook_table("_IO_wfile_jumps");
}

// Since glibc 2.37, dprintf() uses no stream.
int print_to(int fd, int fortify, const char* format, va_list arguments) {
  char small[1024];
  va_list again;
  va_copy(again, arguments);
  const int size = __vsnprintf_chk(small, sizeof small, fortify, sizeof small, format, arguments);
  char* text = size < static_cast<int>(sizeof small) ? small : static_cast<char*>(malloc(size + 1UL));
  if (text != small && text != nullptr) __vsnprintf_chk(text, size + 1UL, fortify, size + 1UL, format, again);
  va_end(again);
  long written = size < 0 || text == nullptr ? -1 : 0;
  for (long done = 0; done < size && written >= 0; done += written)
    written =
        Call(hook_write, {fd, reinterpret_cast<long>(text + done), size - done}, Caller::app, false).run();
  if (text != small) free(text);
  return written < 0 ? -1 : size;
}

}  // namespace

void require_hooked_streams() {
  if (!streams_are_hooked) history::note_lost(nullptr, "hkc can't follow the streams of this C library");
}

HKC_EXPORT int __vdprintf_chk(int fd, int fortify, const char* format, va_list arguments) {
  return print_to(fd, fortify, format, arguments);
}

HKC_EXPORT int vdprintf(int fd, const char* format, va_list arguments) {
  return print_to(fd, 0, format, arguments);
}

HKC_EXPORT int __dprintf_chk(int fd, int fortify, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = print_to(fd, fortify, format, arguments);
  va_end(arguments);
  return result;
}

HKC_EXPORT int dprintf(int fd, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = print_to(fd, 0, format, arguments);
  va_end(arguments);
  return result;
}

}  // namespace hkc::hijack
