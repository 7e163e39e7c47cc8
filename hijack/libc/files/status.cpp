// The family of stat(). The hard links by which the history keeps deleted files must not show in its results:
// gzip refuses a file that has two, and the user of a lock file looks whether it has none.
// Nor must the new inode of a file that a restart has brought back as a copy (identities/shown.h).
#include <fts.h>
#include <ftw.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <utility>

#include "hijack/libc/hook.h"
#include "src/history/recorder/epochs.h"
#include "src/host/stopped/identities/shown.h"

namespace hkc::hijack {
namespace {

using host::files::shown_identities;
using host::files::ShownIdentities;

// For a call that has succeeded. -1 if it has named the file.
int examined_descriptor(const Call& call) {
  const history::At at = call.path();
  if (call.fd() >= 0) return call.fd();
  return at.path == nullptr || at.path[0] == '\0' ? at.folder : -1;
}

// Makes the call, and gives the identities that go with its result. If a restart changes those meanwhile, the
// result may be of either side, so it asks again.
[[gnu::always_inline]] inline int examine(const Call& call, const ShownIdentities*& shown) {
  for (;;) {
    shown = shown_identities;
    const int result = static_cast<int>(call());
    if (shown == shown_identities) return result;
  }
}

void show_identity(struct stat& status) {
  if (const ShownIdentities* shown = shown_identities) shown->apply_to(status);
}

long gets_status(Call& call) {
  const ShownIdentities* shown = nullptr;
  const int result = examine(call, shown);
  if (result != 0 || !call.is_apps()) return result;
  struct stat& status = *call.get<struct stat*>('b');
  if (history::is_recording())
    status.st_nlink = history::programs_link_count(status, examined_descriptor(call));
  if (shown != nullptr) shown->apply_to(status);
  return 0;
}

long gets_extended_status(Call& call) {
  const ShownIdentities* shown = nullptr;
  const int result = examine(call, shown);
  if (result != 0 || !call.is_apps()) return result;
  struct statx& extended = *call.get<struct statx*>('b');
  struct stat status{};
  status.st_dev = makedev(extended.stx_dev_major, extended.stx_dev_minor);
  status.st_ino = extended.stx_ino;
  status.st_mode = extended.stx_mode;
  status.st_nlink = extended.stx_nlink;
  if (history::is_recording())
    extended.stx_nlink = history::programs_link_count(status, examined_descriptor(call));
  if (shown == nullptr) return 0;
  status.st_ctim = {extended.stx_ctime.tv_sec, extended.stx_ctime.tv_nsec};
  shown->apply_to(status);
  extended.stx_dev_major = major(status.st_dev);
  extended.stx_dev_minor = minor(status.st_dev);
  extended.stx_ino = status.st_ino;
  extended.stx_ctime.tv_sec = status.st_ctim.tv_sec;
  extended.stx_ctime.tv_nsec = status.st_ctim.tv_nsec;
  return 0;
}

// libc's walks of a tree call stat() inside. ftw() gives its visitor no fourth argument, which does no harm.
using Visitor = int (*)(const char*, struct stat*, int, void*);
[[gnu::tls_model("initial-exec")]] constinit thread_local Visitor apps_visitor = nullptr;

int visit(const char* path, struct stat* status, int kind, void* place) {
  const Visitor visitor = apps_visitor;
  if (kind == FTW_F) status->st_nlink = history::programs_link_count(*status, -1);
  struct stat shown = *status;  // libc goes on using its own.
  show_identity(shown);
  const int result = visitor(path, &shown, kind, place);
  apps_visitor = visitor;  // It may have walked another tree.
  return result;
}

// An epoch may begin during the walk, so this does not ask whether there is one.
long walks(Call& call) {
  if (!call.is_apps()) return call();
  const Visitor outer = std::exchange(apps_visitor, call.get<Visitor>('b'));
  call.set('b', visit);
  const long result = call();
  apps_visitor = outer;
  return result;
}

// A folder is returned twice, so this starts from the real numbers, which libc keeps apart for folders.
void show_identity(const FTSENT& entry) {
  if (shown_identities == nullptr) return;
  switch (entry.fts_info) {
    case FTS_D:
    case FTS_DC:
    case FTS_DNR:
    case FTS_DOT:
    case FTS_DP:
      entry.fts_statp->st_dev = entry.fts_dev;
      entry.fts_statp->st_ino = entry.fts_ino;
      [[fallthrough]];
    case FTS_F:
    case FTS_SL:
    case FTS_SLNONE:
    case FTS_DEFAULT: show_identity(*entry.fts_statp); return;
    default: return;
  }
}

long gets_entries(Call& call, bool whole_list) {
  auto* const first = reinterpret_cast<FTSENT*>(call());
  if (call.is_apps() && first != nullptr && (call.get<const FTS*>('b')->fts_options & FTS_NOSTAT) == 0) {
    for (FTSENT* entry = first; entry != nullptr; entry = whole_list ? entry->fts_link : nullptr) {
      if (entry->fts_info == FTS_F)
        entry->fts_statp->st_nlink = history::programs_link_count(*entry->fts_statp, -1);
    }
    // fts_read() will return the entries of a list again.
    if (!whole_list) show_identity(*first);
  }
  return reinterpret_cast<long>(first);
}

long gets_next_entry(Call& call) { return gets_entries(call, false); }
long gets_children(Call& call) {
  return call.get<int>('o') == FTS_NAMEONLY ? call() : gets_entries(call, true);
}

}  // namespace

HKC_FUNCTION(ftw, "pb", walks)
HKC_FUNCTION_OF("GLIBC_2.3.3", nftw, "pb", walks)
HKC_FUNCTION(fts_read, "b", gets_next_entry)
HKC_FUNCTION(fts_children, "bo", gets_children)
HKC_WRAPPER(stat, "pb", gets_status)
HKC_WRAPPER(lstat, "pbl", gets_status)
HKC_WRAPPER(fstat, "fb", gets_status)
HKC_WRAPPER_OF(fstatat, SYS_newfstatat, "dpbL", gets_status)
HKC_WRAPPER(statx, "dpL-b", gets_extended_status)
HKC_FUNCTION_OF("GLIBC_2.2.5", __xstat, "-pb", gets_status)
HKC_FUNCTION_OF("GLIBC_2.2.5", __lxstat, "-pbl", gets_status)
HKC_FUNCTION_OF("GLIBC_2.2.5", __fxstat, "-fb", gets_status)
HKC_FUNCTION_OF("GLIBC_2.4", __fxstatat, "-dpbL", gets_status)

HKC_ALIAS(ftw64, ftw)
HKC_ALIAS(nftw64, nftw)
HKC_ALIAS(fts64_read, fts_read)
HKC_ALIAS(fts64_children, fts_children)
HKC_ALIAS(stat64, stat)
HKC_ALIAS(lstat64, lstat)
HKC_ALIAS(fstat64, fstat)
HKC_ALIAS(fstatat64, fstatat)
HKC_ALIAS(__xstat64, __xstat)
HKC_ALIAS(__lxstat64, __lxstat)
HKC_ALIAS(__fxstat64, __fxstat)
HKC_ALIAS(__fxstatat64, __fxstatat)

}  // namespace hkc::hijack
