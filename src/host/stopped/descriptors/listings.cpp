#include "src/host/stopped/descriptors/listings.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/hash.h"
#include "src/host/stopped/descriptors/held_names.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/io.h"

namespace hkc::host::files {
namespace {

// A description of its own, at the folder's start.
sys::RawFile open_anew(int fd) {
  return sys::RawFile(sys::FixedText<48>("{}/fd/{}", kOwnProc, fd).c_str(), O_DIRECTORY);
}

bool seek_folder(int fd, int64_t offset) { return sys::call(SYS_lseek, fd, offset, SEEK_SET) >= 0; }

// From the descriptor's offset on, for as long as `visit` returns true. False, with errno set, on failure.
template <class Visit>
bool read_entries(int fd, const Visit& visit) {
  alignas(dirent64) char entries[4096];
  for (;;) {
    const long size = sys::call(SYS_getdents64, fd, entries, sizeof entries);
    if (size < 0) errno = static_cast<int>(-size);
    if (size <= 0) return size == 0;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      if (!visit(*entry)) return true;
      at += entry->d_reclen;
    }
  }
}

uint64_t hash_of_name(std::string_view name) { return hash_bytes(name).low; }

// The first name at this offset, or 0 if there is none.
uint64_t read_one_name(int fd) {
  uint64_t hash = 0;
  read_entries(fd, [&](const dirent64& entry) { return hash = hash_of_name(entry.d_name), false; });
  return hash;
}

}  // namespace

bool Listings::read_folders() noexcept {
  folders_.clear();
  names_.clear();
  sys::for_each_name("/proc/thread-self/fd",
                     [&](std::string_view number) { read_folder(static_cast<int>(sys::to_number(number))); });
  return !folders_.failed() && !names_.failed();
}

void Listings::read_folder(int fd) {
  struct stat status{};
  if (sys::call(SYS_fstat, fd, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_nlink == 0) return;
  const int64_t offset = sys::call(SYS_lseek, fd, 0, SEEK_CUR);
  struct statfs system{};
  if (offset <= 0 || sys::call(SYS_fstatfs, fd, &system) != 0 || system.f_type == PROC_SUPER_MAGIC) return;
  const size_t first = names_.size();
  const auto add = [&](const dirent64& entry) {
    return names_.push_back({hash_of_name(entry.d_name), false});
  };
  if (!read_entries(open_anew(fd).get(), add)) return;
  std::ranges::sort(names_.begin() + first, names_.end(), {}, &Name::hash);
  folders_.push_back({fd, offset, first, names_.size() - first});
}

Listings::Name* Listings::find(const Folder& folder, const char* name) const {
  const std::span names(names_.data() + folder.first_name, folder.name_count);
  const uint64_t hash = hash_of_name(name);
  const auto found = std::ranges::lower_bound(names, hash, {}, &Name::hash);
  return found != names.end() && found->hash == hash ? &*found : nullptr;
}

// Reads `fd` to its end. Returns the hash of the first name, or 0 if there was none.
uint64_t Listings::mark_unread(const Folder& folder, int fd) const {
  uint64_t first = 0;
  read_entries(fd, [&](const dirent64& entry) {
    if (first == 0) first = hash_of_name(entry.d_name);
    if (Name* name = find(folder, entry.d_name)) name->is_unread = true;
    return true;
  });
  return first;
}

// Only the program's own description can tell on overlayfs, which keeps a copy of the listing in it, and on
// tmpfs before Linux 6.6, which keeps a cursor. The latter's offsets count entries, so after a removal the
// old offset leads to another name.
void Listings::mark_unread_in_place(const Folder& folder) const {
  const int fd = folder.fd;
  if (!seek_folder(fd, folder.offset)) return;
  const uint64_t next = mark_unread(folder, fd);
  if (next == 0) return;
  seek_folder(fd, folder.offset);
  const std::optional<Place> place = read_one_name(fd) == next ? std::nullopt : find_place(folder);
  seek_folder(fd, place && place->is_exact ? place->offset : folder.offset);
}

std::optional<Listings::Place> Listings::find_place(const Folder& folder) const {
  const sys::RawFile anew = open_anew(folder.fd);
  if (!anew) return errno = -anew.get(), std::nullopt;
  Place place;
  bool has_met_unread = false;
  const bool is_whole = read_entries(anew.get(), [&](const dirent64& entry) {
    if (const Name* name = find(folder, entry.d_name)) {
      place.is_exact &= name->is_unread || !has_met_unread;
      has_met_unread |= name->is_unread;
    }
    if (!has_met_unread || !place.is_exact) place.offset = entry.d_off;
    return true;
  });
  return is_whole ? std::optional(place) : std::nullopt;
}

bool Listings::hold_unread(const Folder& folder, int stream) const {
  sys::MappedVector<char> unread;
  const auto add = [&](const dirent64& entry) {
    const Name* name = find(folder, entry.d_name);
    return name == nullptr || !name->is_unread ||
           unread.append({reinterpret_cast<const char*>(&entry), entry.d_reclen});
  };
  if (!read_entries(open_anew(folder.fd).get(), add)) return false;
  errno = ENOMEM;
  return !unread.failed() && hold_names(stream, unread.bytes());
}

// `stream` is the descriptor on which the program calls readdir(), or -1.
bool Listings::go_on(const Folder& folder, int stream, bool is_first_holder) const {
  const std::optional<Place> place = find_place(folder);
  if (!place) return false;
  errno = ESTALE;
  if (!place->is_exact && (stream < 0 || !hold_unread(folder, stream))) return false;
  return !is_first_holder || lseek(folder.fd, place->offset, SEEK_SET) >= 0;
}

void Listings::note(const Probe& probe, bool is_first_holder, LateSteps& late) {
  const Folder* folder = std::ranges::find(folders_, probe.fd, &Folder::fd);
  if (folder == folders_.end()) return;
  if (is_first_holder) {
    mark_unread_in_place(*folder);
  } else if (const sys::RawFile anew = open_anew(probe.fd); seek_folder(anew.get(), folder->offset)) {
    mark_unread(*folder, anew.get());
  }
  const auto read = std::ranges::find_if(probe.fds, is_read_by_readdir);
  const int stream = read == probe.fds.end() ? -1 : *read;
  late.add(probe.fd, late.keep(compose("go on listing {}, whose names are in a new order", probe.link)),
           [this, folder, stream, is_first_holder] { return go_on(*folder, stream, is_first_holder); });
}

}  // namespace hkc::host::files
