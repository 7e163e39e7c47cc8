// Making, removing and moving names, and changing modes and times.
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <utime.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "hijack/libc/hook.h"
#include "src/history/repeats/repeats.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/self/outset.h"
#include "src/sys/time.h"

namespace hkc::hijack {
namespace {

using history::At;
using Kind = history::Change::Kind;

// `from` is the file that a hard link leads to.
int create(const Call& call, At at, At from = {}) {
  const int result = call.recorded({.kind = Kind::create, .at = at, .to = from});
  if (result == 0 && call.is_apps()) host::files::note_written(at.folder, at.path);
  return result;
}

long creates(Call& call) { return create(call, call.path()); }
long links(Call& call) { return create(call, call.path(1), call.path(0)); }

long makes_folder(Call& call) {
  const At at = call.path();
  const int result = create(call, at);
  const bool exists = result != 0 && errno == EEXIST;
  return exists && call.is_apps() && history::take_repeated_folder(at.folder, at.path) ? 0 : result;
}

long binds(Call& call) {
  const auto* address = call.get<const sockaddr_un*>('b');
  const size_t size = std::min<size_t>(call.get<socklen_t>('n'), sizeof *address);
  if (address == nullptr || size <= offsetof(sockaddr_un, sun_path) || address->sun_family != AF_UNIX ||
      address->sun_path[0] == '\0')
    return call();
  char path[sizeof address->sun_path + 1] = {};
  std::memcpy(path, address->sun_path, size - offsetof(sockaddr_un, sun_path));
  return call.recorded({.kind = Kind::create, .at = {AT_FDCWD, path}});
}

long removes(Call& call) {
  const At at = call.path();
  const int result = call.recorded({.kind = Kind::remove, .at = at});
  if (result == 0 && call.is_apps()) host::files::note_removed(at.folder, at.path);
  return result;
}

long renames(Call& call) {
  constexpr int kExchange = 2;
  const At from = call.path(0);
  const At to = call.path(1);
  const int flags = call.get<int>('o');
  const int result = call.recorded({.kind = Kind::rename, .at = from, .to = to, .flags = flags});
  if (result != 0 || !call.is_apps()) return result;
  ((flags & kExchange) != 0 ? host::files::note_written : host::files::note_removed)(from.folder, from.path);
  host::files::note_written(to.folder, to.path);
  return 0;
}

// In these shapes, the new times are b as two timespecs, v as two timevals, or u as a utimbuf.
int64_t new_time_of(const Call& call) {
  timespec time = {};
  if (const auto* exact = call.get<const timespec*>('b')) time = exact[1];
  if (const auto* coarse = call.get<const timeval*>('v')) time = {coarse[1].tv_sec, coarse[1].tv_usec * 1000};
  if (const auto* whole = call.get<const utimbuf*>('u')) time = {whole->modtime, 0};
  return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ? 0 : sys::to_nanoseconds(time);
}

int set_attributes(const Call& call, int flags, bool of_times = false) {
  history::Change change{.kind = Kind::attributes, .fd = call.fd(), .at = call.path(), .flags = flags};
  // An *at() call with no path means the file that stands in the folder's place.
  if (change.fd < 0 &&
      (change.at.path == nullptr || ((flags & AT_EMPTY_PATH) != 0 && change.at.path[0] == '\0')))
    change = {.kind = Kind::attributes, .fd = change.at.folder};
  change.sets_times = of_times;
  if (of_times) change.new_time_ns = new_time_of(call);
  return call.recorded(change);
}

long sets_attributes(Call& call) { return set_attributes(call, call.get<int>('o')); }
long sets_links_attributes(Call& call) { return set_attributes(call, AT_SYMLINK_NOFOLLOW); }
long sets_times(Call& call) { return set_attributes(call, call.get<int>('o'), true); }
long sets_links_times(Call& call) { return set_attributes(call, AT_SYMLINK_NOFOLLOW, true); }

// A restart's user namespace calls other users invalid, where they were only forbidden. fakeroot tells the
// two apart.
long set_owner(Call& call, int flags) {
  const long result = set_attributes(call, flags);
  if (result < 0 && errno == EINVAL && host::outset().is_only_user != 0) errno = EPERM;
  return result;
}
long sets_owner(Call& call) { return set_owner(call, call.get<int>('o')); }
long sets_links_owner(Call& call) { return set_owner(call, AT_SYMLINK_NOFOLLOW); }

constexpr long kFchmodat2 = 452;

}  // namespace

HKC_WRAPPER(mkdir, "p", makes_folder)
HKC_WRAPPER(mkdirat, "dp", makes_folder)
HKC_WRAPPER(symlink, "tp", creates)
HKC_WRAPPER(symlinkat, "tdp", creates)
HKC_WRAPPER(mknod, "p", creates)
HKC_WRAPPER(mknodat, "dp", creates)
HKC_FUNCTION_OF("GLIBC_2.2.5", __xmknod, "-p", creates)
HKC_FUNCTION_OF("GLIBC_2.4", __xmknodat, "-dp", creates)
HKC_FUNCTION(mkfifo, "p", creates)
HKC_FUNCTION(mkfifoat, "dp", creates)
HKC_WRAPPER(link, "pp", links)
HKC_WRAPPER(linkat, "dpdp", links)
HKC_WRAPPER(bind, "-bn", binds)

HKC_WRAPPER(unlink, "p", removes)
HKC_WRAPPER(unlinkat, "dp", removes)
HKC_WRAPPER(rmdir, "p", removes)
HKC_FUNCTION(remove, "p", removes)

HKC_WRAPPER(rename, "pp", renames)
HKC_WRAPPER(renameat, "dpdp", renames)
HKC_WRAPPER(renameat2, "dpdpo", renames)

HKC_WRAPPER(chmod, "p", sets_attributes)
HKC_WRAPPER(fchmod, "f", sets_attributes)
HKC_FUNCTION(lchmod, "p", sets_links_attributes)
HKC_FUNCTION(fchmodat, "dp-o", sets_attributes)
HKC_SYSTEM_CALL(fchmodat, SYS_fchmodat, "dp", sets_attributes)
HKC_SYSTEM_CALL(fchmodat2, kFchmodat2, "dp-o", sets_attributes)
HKC_WRAPPER(utime, "pu", sets_times)
HKC_WRAPPER(utimes, "pv", sets_times)
HKC_FUNCTION(lutimes, "pv", sets_links_times)
HKC_FUNCTION(futimes, "fv", sets_times)
HKC_FUNCTION(futimens, "fb", sets_times)
HKC_WRAPPER(futimesat, "dpv", sets_times)
HKC_WRAPPER(utimensat, "dpbo", sets_times)

// A new owner takes the set-id bits away, and an access control list sets the mode.
HKC_WRAPPER(chown, "p", sets_owner)
HKC_WRAPPER(fchown, "f", sets_owner)
HKC_WRAPPER(lchown, "p", sets_links_owner)
HKC_WRAPPER(fchownat, "dp--o", sets_owner)
HKC_WRAPPER(setxattr, "p", sets_attributes)
HKC_WRAPPER(fsetxattr, "f", sets_attributes)
HKC_WRAPPER(lsetxattr, "p", sets_links_attributes)

}  // namespace hkc::hijack
