// Opening and making files. glibc's fopen and mkstemp do not go through its open.
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstring>
#include <ctime>

#include "hijack/libc/files/streams.h"
#include "hijack/libc/hook.h"
#include "src/host/stopped/files/written.h"
#include "src/sys/fd_turns.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::hijack {

extern Hook hook_open, hook_mkdir;

namespace {

// Apart, so that its clean-up is in no frame of the app's threads.
[[gnu::noinline]] int open_high(const Call& call) {
  return sys::make_high([&] { return static_cast<int>(call()); });
}

// Keeps hkc's own opens out of the app's way.
long in_turn(const Call& call) {
  if (sys::on_own_thread) return call();
  bool force = false;
  for (int naps = 0; !sys::try_apps_turn(sys::AppCall::opens, force);) force = !sys::await_apps_turn(naps);
  const long opened = call();
  sys::end_apps_turn(sys::AppCall::opens);
  return opened;
}

bool may_write(int flags) {
  return (flags & O_TMPFILE) != O_TMPFILE && (flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0;
}

// `open` returns the descriptor.
template <class Open>
int record_open(const Call& call, history::At at, int flags, const Open& open) {
  const int fd = call.recorded({.kind = history::Change::Kind::open, .at = at, .flags = flags}, open);
  if (fd >= 0 && call.is_apps() && may_write(flags)) host::files::note_written(at.folder, at.path);
  return fd;
}

long open_with(Call& call, int flags) {
  if (sys::on_own_thread && call.is_hkcs()) return open_high(call);
  return record_open(call, call.path(), flags, [&] { return static_cast<int>(in_turn(call)); });
}

long opens(Call& call) { return open_with(call, call.get<int>('o')); }
long creates_file(Call& call) { return open_with(call, O_WRONLY | O_CREAT | O_TRUNC); }

// The flags come first in struct open_how.
long opens_by_struct(Call& call) {
  const auto* how = call.get<const uint64_t*>('b');
  return open_with(call, how != nullptr ? static_cast<int>(*how) : 0);
}

int flags_of(std::string_view mode) {
  mode = mode.substr(0, mode.find(','));
  int flags = 0;
  if (mode.starts_with('w')) flags = O_WRONLY | O_CREAT | O_TRUNC;
  if (mode.starts_with('a')) flags = O_WRONLY | O_CREAT | O_APPEND;
  if (mode.find('+') != std::string_view::npos) flags = (flags & ~O_ACCMODE) | O_RDWR;
  if (mode.find('e') != std::string_view::npos) flags |= O_CLOEXEC;
  if (mode.find('x') != std::string_view::npos) flags |= O_EXCL;
  return flags;
}

// `old` is the stream that freopen() replaces. A failure closes it, so that call is never made again.
long open_stream(Call& call, history::At at, FILE* old) {
  const int flags = flags_of(call.get<const char*>('b'));
  if (may_write(flags) && call.is_apps()) require_hooked_streams();
  FILE* stream = nullptr;
  int failure = 0;
  record_open(call, at, flags, [&] {
    if (old != nullptr && failure != 0) return errno = failure, -1;
    stream = reinterpret_cast<FILE*>(in_turn(call));
    failure = errno;
    return stream != nullptr ? fileno(stream) : -1;
  });
  return reinterpret_cast<long>(stream);
}

long opens_stream(Call& call) { return open_stream(call, call.path(), nullptr); }

long reopens_stream(Call& call) {
  auto* old = call.argument<FILE*>(2);
  const int before = errno;
  fflush(old);  // Or its last write would come after the record of the open.
  const sys::FixedText<48> same_file("/proc/thread-self/fd/{}", fileno(old));
  errno = before;
  return open_stream(
      call, call.path().path != nullptr ? call.path() : history::At{AT_FDCWD, same_file.c_str()}, old);
}

constexpr std::string_view kBlanks = "XXXXXX";

void fill_blanks(char* blanks) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  constexpr unsigned kDontBlock = 1;
  uint64_t random = __builtin_ia32_rdtsc();
  sys::call(SYS_getrandom, &random, sizeof random, kDontBlock);
  for (size_t index = 0; index < kBlanks.size(); ++index, random /= kLetters.size())
    blanks[index] = kLetters[random % kLetters.size()];
}

// libc would make the file before the history knew its name, so the name is chosen here.
int make_unique(Call& call, Hook& maker, long flags_or_mode) {
  char* name = call.get<char*>('b');
  const std::string_view pattern = name;
  const int suffix = call.get<int>('n');
  if (suffix < 0 || pattern.size() < kBlanks.size() + suffix ||
      !pattern.substr(0, pattern.size() - suffix).ends_with(kBlanks))
    return errno = EINVAL, -1;
  const int before = errno;
  for (int tries = 0; tries < TMP_MAX; ++tries) {
    errno = before;
    fill_blanks(name + pattern.size() - suffix - kBlanks.size());
    const int result =
        call.forward_to(maker, {reinterpret_cast<long>(name), flags_or_mode, S_IRUSR | S_IWUSR});
    if (result >= 0 || errno != EEXIST) return result;
  }
  return -1;
}

long makes_unique_file(Call& call) {
  return make_unique(call, hook_open, (call.get<int>('o') & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL);
}

long makes_unique_folder(Call& call) {
  return make_unique(call, hook_mkdir, S_IRWXU) == 0 ? call.get<long>('b') : 0;
}

constexpr long kOpenat2 = 437;

}  // namespace

HKC_WRAPPER(open, "po", opens)
HKC_WRAPPER(openat, "dpo", opens)
HKC_WRAPPER(creat, "p", creates_file)
HKC_SYSTEM_CALL(openat2, kOpenat2, "dpb", opens_by_struct)
HKC_FUNCTION(__open_2, "po", opens)
HKC_FUNCTION(__openat_2, "dpo", opens)
HKC_FUNCTION(fopen, "pb", opens_stream)
HKC_FUNCTION(freopen, "pb", reopens_stream)
HKC_FUNCTION(mkstemp, "b", makes_unique_file)
HKC_FUNCTION(mkstemps, "bn", makes_unique_file)
HKC_FUNCTION(mkostemp, "bo", makes_unique_file)
HKC_FUNCTION(mkostemps, "bno", makes_unique_file)
HKC_FUNCTION(mkdtemp, "b", makes_unique_folder)

HKC_ALIAS(open64, open)
HKC_ALIAS(openat64, openat)
HKC_ALIAS(creat64, creat)
HKC_ALIAS(__open64_2, __open_2)
HKC_ALIAS(__openat64_2, __openat_2)
HKC_ALIAS(fopen64, fopen)
HKC_ALIAS(freopen64, freopen)
HKC_ALIAS(mkstemp64, mkstemp)
HKC_ALIAS(mkstemps64, mkstemps)
HKC_ALIAS(mkostemp64, mkostemp)
HKC_ALIAS(mkostemps64, mkostemps)

}  // namespace hkc::hijack
