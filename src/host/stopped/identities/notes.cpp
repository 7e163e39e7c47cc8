#include "src/host/stopped/identities/notes.h"

#include <fcntl.h>

#include <map>
#include <memory>
#include <set>

#include "src/history/moves/moves.h"
#include "src/host/stopped/common/scratch_heap.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/identities/shown.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

// While these stay the same, a new ctime is taken for the restart's doing. A folder's size and mtime are not
// put back, so they don't count, and a change to its entries shows in the mtime.
struct Attributes {
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;
  off_t size = 0;
  int64_t modified_ns = 0;

  static Attributes of(const struct stat& status) {
    if (S_ISDIR(status.st_mode)) return {status.st_mode, status.st_uid, status.st_gid};
    return {status.st_mode, status.st_uid, status.st_gid, status.st_size,
            sys::to_nanoseconds(status.st_mtim)};
  }
  bool operator==(const Attributes&) const = default;
};

// A path follows it. If that is empty, the note is of `fd`, or with AT_FDCWD of the working directory.
struct IdentityNote {
  int fd = -1;
  uint32_t path_size = 0;
  FileId shown;
  bool is_being_read = false;
  Attributes attributes;
  timespec changed{};
};

// A note, and what the restarted process finds in its place.
struct Sighting {
  IdentityNote note;
  struct stat real{};
};

// Collects pairs, and completes them to a permutation.
template <class T>
class Pairing {
 public:
  using Pair = Permutation<T>::Pair;

  // Of two pairs with a side in common, the first counts.
  void offer(const T& real, const T& shown) {
    if (!shown_of_.contains(real) && real_of_.emplace(shown, real).second) shown_of_.emplace(real, shown);
  }

  // Closes each chain into a cycle: if a shows as b, and b as c, then c shows as a. `earlier` fills the gaps
  // first, so that files which were closed since the last restart stay as they were.
  std::vector<Pair> complete(const Permutation<T>& earlier) {
    for (const Pair& pair : earlier.pairs) offer(pair.real, pair.shown);
    std::vector<Pair> pairs;
    for (const auto& [real, shown] : shown_of_) {
      if (real != shown) pairs.push_back({real, shown});
      if (shown_of_.contains(shown)) continue;
      T start = real;
      while (real_of_.contains(start)) start = real_of_.find(start)->second;
      pairs.push_back({shown, start});
    }
    std::ranges::sort(pairs, {}, &Pair::real);
    return pairs;
  }

 private:
  std::map<T, T> shown_of_;
  std::map<T, T> real_of_;
};

ShownIdentities shown_at_present() {
  const ShownIdentities* shown = shown_identities;
  return shown != nullptr ? *shown : ShownIdentities{};
}

struct stat as_shown(struct stat status) {
  shown_at_present().apply_to(status);
  return status;
}

bool examine(int fd, const std::string& path, struct stat& status) {
  history::PathBuffer moved;
  return sys::call(SYS_newfstatat, fd, history::follow_moves(path.c_str(), moved), &status, AT_EMPTY_PATH) ==
         0;
}

void add_note(sys::MappedVector<char>& notes, int fd, const std::string& path = "",
              bool is_being_read = false) {
  struct stat real{};
  if (!examine(fd, path, real) || notes.size() + sizeof(IdentityNote) + path.size() > notes.capacity())
    return;
  const struct stat shown = as_shown(real);
  const IdentityNote note{fd,
                          static_cast<uint32_t>(path.size()),
                          FileId::of(shown),
                          is_being_read,
                          Attributes::of(shown),
                          shown.st_ctim};
  notes.append({reinterpret_cast<const char*>(&note), sizeof note});
  notes.append(path);
}

void add_folders_above(std::string_view path, std::set<std::string>& folders) {
  while (path.starts_with('/')) {
    path = path.substr(0, path.rfind('/'));
    if (!folders.emplace(path.empty() ? "/" : path).second) return;
  }
}

std::vector<Sighting> look_again(std::string_view notes) {
  std::vector<Sighting> sightings;
  while (!notes.empty()) {
    Sighting each;
    notes.remove_prefix(notes.copy(reinterpret_cast<char*>(&each.note), sizeof each.note));
    const std::string path(notes.substr(0, each.note.path_size));
    notes.remove_prefix(path.size());
    if (examine(each.note.fd, path, each.real)) sightings.push_back(each);
  }
  return sightings;
}

bool keeps_change_time(const Sighting& each) {
  return each.note.is_being_read && Attributes::of(each.real) == each.note.attributes;
}

bool shows_as_noted(const Sighting& each) {
  const struct stat shown = as_shown(each.real);
  return FileId::of(shown) == each.note.shown &&
         (!keeps_change_time(each) || is_same_time(shown.st_ctim, each.note.changed));
}

// Only folders that exist count, since a deleted file may come back on any file system. Those that show the
// right device already come first: if a folder has been copied to another file system, the rest has not.
std::vector<Permutation<dev_t>::Pair> pair_devices(std::span<const Sighting> sightings) {
  const Permutation<dev_t> earlier = shown_at_present().devices;
  Pairing<dev_t> devices;
  for (const bool only_right_ones : {true, false}) {
    for (const auto& [note, real] : sightings) {
      if (S_ISDIR(real.st_mode) && real.st_nlink != 0 &&
          (!only_right_ones || earlier(real.st_dev) == note.shown.device))
        devices.offer(real.st_dev, note.shown.device);
    }
  }
  return devices.complete(earlier);
}

std::vector<Permutation<FileId>::Pair> pair_files(std::span<const Sighting> sightings,
                                                  const Permutation<dev_t>& devices) {
  Pairing<FileId> files;
  for (const auto& [note, real] : sightings) files.offer({devices(real.st_dev), real.st_ino}, note.shown);
  return files.complete(shown_at_present().files);
}

std::vector<ChangeTime> list_change_times(std::span<const Sighting> sightings) {
  std::map<FileId, ChangeTime> by_file;
  for (const Sighting& each : sightings) {
    if (keeps_change_time(each))
      by_file.insert({each.note.shown, {each.note.shown, each.real.st_ctim, each.note.changed}});
  }
  for (const ChangeTime& earlier : shown_at_present().change_times) by_file.insert({earlier.file, earlier});
  std::vector<ChangeTime> times;
  for (const auto& [file, time] : by_file) {
    if (!is_same_time(time.real, time.shown)) times.push_back(time);
  }
  return times;
}

// Copies `items` to `room`, and moves that on.
template <class T>
std::span<const T> keep_in(char*& room, std::span<const T> items) {
  T* const kept = reinterpret_cast<T*>(std::exchange(room, room + items.size_bytes()));
  return {kept, std::uninitialized_copy(items.begin(), items.end(), kept)};
}

// Makes a copy that lasts.
bool publish(ShownIdentities shown) {
  const size_t size = sizeof shown + shown.devices.pairs.size_bytes() + shown.files.pairs.size_bytes() +
                      shown.change_times.size_bytes();
  const long at = sys::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (at < 0) return false;
  char* room = reinterpret_cast<char*>(at);
  shown.devices.pairs = keep_in(room, shown.devices.pairs);
  shown.files.pairs = keep_in(room, shown.files.pairs);
  shown.change_times = keep_in(room, shown.change_times);
  shown_identities = new (room) ShownIdentities(shown);
  return true;
}

}  // namespace

void IdentityNotes::take(std::span<const Probe> probes, std::span<const Description> descriptions) {
  std::set<std::string> folders;
  add_note(notes_, AT_FDCWD);
  add_folders_above(read_link(compose("{}/cwd", kOwnProc)), folders);
  for (size_t index = 0; index < probes.size(); ++index) {
    const KindId kind = descriptions[index].kind;
    if (kind != KindId::regular && kind != KindId::path) continue;
    add_note(notes_, probes[index].fd, "", !can_write(probes[index].flags));
    add_folders_above(probes[index].link, folders);
  }
  for (const std::string& folder : folders) add_note(notes_, AT_FDCWD, folder);
}

bool IdentityNotes::show_old_identities() const noexcept {
  ScratchHeap heap;
  if (!heap.has_reserve()) return false;
  const ScratchHeap::Scope scope(heap);
  const std::vector<Sighting> sightings = look_again(notes_.bytes());
  if (std::ranges::all_of(sightings, shows_as_noted)) return true;
  const auto devices = pair_devices(sightings);
  const auto files = pair_files(sightings, {devices});
  const auto change_times = list_change_times(sightings);
  return publish({{devices}, {files}, change_times});
}

}  // namespace hkc::host::files
