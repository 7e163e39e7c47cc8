// An inotify descriptor keeps its watches with their numbers, and its unread events (inotify/held_events.h).
// Late steps add the watches, so that the program hears nothing of what the restart does to its files.
#include <sys/inotify.h>
#include <sys/sysmacros.h>

#include "src/base/log.h"
#include "src/history/moves/moves.h"
#include "src/history/recorder/epochs.h"
#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/inode_names.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/inotify/held_events.h"
#include "src/host/stopped/inotify/watched_paths.h"
#include "src/host/stopped/kinds/kind.h"

namespace hkc::host::files {
namespace {

struct InotifyWatch {
  uint32_t mask = 0;
  InodeNames::Name name;
};
using InotifyWatches = std::map<int, InotifyWatch>;

bool is_inotify(const Probe& probe, const Saving&) { return probe.link == "anon_inode:inotify"; }

Result<InotifyWatches> find_watches(const Probe& probe, const Saving& saving) {
  const std::string info = probe.info();
  std::optional<InodeNames> names;
  InotifyWatches watches;
  for (const std::string_view line : split(info, "\n")) {
    // inotify wd:3 ino:9e7e sdev:800013 mask:800afce ...
    if (!line.starts_with("inotify wd:")) continue;
    const auto number = static_cast<int>(sys::number_after(line, "wd:", 16));
    const uint64_t inode = sys::number_after(line, " ino:", 16);
    const uint64_t device = sys::number_after(line, " sdev:", 16);
    constexpr unsigned kMinorBits = 20;
    if (!names) names.emplace(saving.all);
    std::optional<InodeNames::Name> name =
        names->find(makedev(device >> kMinorBits, device & ((1U << kMinorBits) - 1)), inode);
    if (!name) {
      return refuse(
          probe,
          compose("an inotify descriptor whose watch {} is on a file that hkc can't find (inode {})", number,
                  inode),
          "remove that watch before a checkpoint");
    }
    // The program has deleted it, and only the file history's link has kept the watch alive.
    if (struct stat status{}; !name->was_given && lstat(name->path.c_str(), &status) == 0 &&
                              S_ISREG(status.st_mode) && history::keeps_link_to(status))
      continue;
    // A mask must not be empty, and every watch reports IN_UNMOUNT.
    const uint32_t mask =
        (sys::number_after(line, " mask:", 16) & (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK)) | IN_UNMOUNT |
        (name->is_link ? IN_DONT_FOLLOW : 0);
    watches[number] = {mask, std::move(*name)};
  }
  return watches;
}

// A kernel that can't be told a number counts up to it, and says so in events.
void skip_to_watch(int fd, int number) {
  for (long given = 0; given >= 0 && given < number - 1;) {
    given = sys::call(SYS_inotify_add_watch, fd, "/proc/thread-self/comm", IN_DELETE_SELF);
    sys::call(SYS_inotify_rm_watch, fd, given);
    if (std::array<char, sizeof(inotify_event)> end; unread_bytes(fd) > 0)
      sys::call(SYS_read, fd, end.data(), end.size());
  }
}

void watch_late(int fd, int number, int previous, const InotifyWatch& watch, LateSteps& late) {
  const char* path = late.keep(watch.name.path);
  const char* doing = late.keep(compose("watch {} again", printable(watch.name.path)));
  late.add(fd, doing, [fd, number, previous, path, mask = watch.mask] {
    if (!choose_next_watch(fd, number) && number > previous + 1) skip_to_watch(fd, number);
    history::PathBuffer moved;
    const long given = sys::call(SYS_inotify_add_watch, fd, history::follow_moves(path, moved), mask);
    errno = given < 0 ? static_cast<int>(-given) : EEXIST;
    return given == number;
  });
}

Result<std::string> save_inotify(const Probe& probe, Saving& saving) {
  if (is_terse(probe.info()))
    return refuse(probe, "an inotify descriptor, whose watches this kernel doesn't show");
  if (saving.output == nullptr) return std::string();
  const Result<InotifyWatches> found = find_watches(probe, saving);
  if (!found) return found.error();
  const InotifyWatches& watches = found.unchecked();

  // Only this process could find held events, and only through libc.
  const bool reads_through_libc =
      !watched_paths().empty() && (watches.empty() || std::ranges::any_of(watches, [](const auto& each) {
                                     return each.second.name.was_given;
                                   }));
  const std::optional<HeldEvents> held =
      reads_through_libc && !probe.has_other_holders ? hold_events(probe.fd) : std::nullopt;
  if (!held && unread_bytes(probe.fd) > 0)
    return refuse(probe, "an inotify descriptor with unread events", "try again once they are read");

  LateSteps& late = saving.output->late;
  const int fd = probe.fd;
  if (held && held->marker != 0) {
    late.add(fd, "give it its unread events", [fd, marker = held->marker] {
      errno = static_cast<int>(-queue_marker(fd, marker));
      return errno == 0;
    });
  }
  Inotify record;
  int previous = 0;
  for (const auto& [number, watch] : watches) {
    watch_late(fd, number, std::exchange(previous, number), watch, late);
    if (!watch.name.path.starts_with("/proc/")) record.paths.push_back(watch.name.path);
  }
  late.add(fd, "number its watches",
           [fd, next = held ? held->next_watch : previous + 1] { return choose_next_watch(fd, next), true; });
  return encode(record);
}

}  // namespace

const Kind kInotify{KindId::inotify, is_inotify, save_inotify};

}  // namespace hkc::host::files
