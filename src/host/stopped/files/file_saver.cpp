#include "src/host/stopped/files/file_saver.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/records/shared_windows.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/closed_files.h"
#include "src/host/stopped/files/contents.h"

namespace hkc::host::files {
namespace {

constexpr uint64_t kHashedInStall = 4 << 20;  // In all; about a millisecond.
constexpr std::string_view kMemfd = "/memfd:";

// The name by which an inode can be found, if any. sem_open() and O_TMPFILE make a file under one name and
// link it to another, and /proc goes on showing the first, as deleted.
std::optional<std::string> find_name(std::string_view link, const struct stat& status) {
  if (status.st_nlink == 0 || link.starts_with(kMemfd)) return std::nullopt;
  // NFS only renames a file that is unlinked while open.
  if (name_of(link).starts_with(".nfs")) return std::nullopt;
  if (without_deleted(link) == link || names_inode(std::string(link), status)) return std::string(link);
  const std::string folder = parent_of(link);
  for (const std::string& name : names_in(folder).value_or(std::vector<std::string>{})) {
    if (std::string path = folder + "/" + name; names_inode(path, status)) return path;
  }
  return std::nullopt;
}

}  // namespace

FileSaver::Entry& FileSaver::entry_for(const struct stat& status, std::string_view link, std::string source) {
  const auto [known, added] = by_inode_.try_emplace({status.st_dev, status.st_ino}, entries_.size());
  if (!added) return entries_[known->second];
  File file = entry_of_table({std::string(without_deleted(link)), status});
  if (is_shared_window_path(link)) {
    file.home = File::Home::memfd;
    file.path.erase(0, kSharedWindowFolder.size());
    file.copied = source.empty();  // Its mapping is copied, unless another rank's image has the contents.
  } else if (std::optional<std::string> name = find_name(link, status)) {
    file.path = std::move(*name);
  } else if (link.starts_with(kMemfd)) {
    file.home = File::Home::memfd;
    file.path.erase(0, kMemfd.size());
  } else {
    file.home = File::Home::unlinked;
  }
  return entries_.emplace_back(Entry{file, {{file.path, status}}, std::move(source)});
}

Result<uint32_t> FileSaver::add(const Probe& probe) {
  Entry& entry = entry_for(probe.status, probe.link, path_of_fd(probe.fd));
  File& file = entry.file;
  if (can_write(probe.flags)) {
    file.written = true;
    entry.named.seen.in_place |=
        (probe.flags & O_APPEND) == 0 && lseek(probe.fd, 0, SEEK_CUR) < probe.status.st_size;
  }
  if (file.home == File::Home::memfd) {
    struct statfs system{};
    if (fstatfs(probe.fd, &system) == 0 && system.f_type == HUGETLBFS_MAGIC) {
      return refuse(probe, "a memfd of huge pages");
    }
    file.seals = std::max(fcntl(probe.fd, F_GET_SEALS), 0);
  }
  if (file.home == File::Home::unlinked && file.written && !probe.is_deleted() &&
      !name_of(file.path).starts_with(".nfs")) {
    return refuse(probe, compose("the output {}, which now has a name in another folder", file.path),
                  "open it by that name");
  }
  return index_of(entry);
}

uint32_t FileSaver::add_stream(const Probe& probe) {
  // An entry of its own, since the app may also have opened the file itself.
  const SeenFile seen{probe.link, probe.status};
  File file = entry_of_table(seen);
  file.written = file.stream = true;
  return index_of(entries_.emplace_back(Entry{file, {seen}, path_of_fd(probe.fd)}));
}

Result<uint32_t> FileSaver::find_mapped(const SharedMapping& mapping) {
  const std::string path(mapping.path);
  // On btrfs and overlayfs, /proc and stat() disagree about the device.
  for (const Entry& entry : entries_) {
    const struct stat& status = entry.named.seen.status;
    if (entry.file.stream || status.st_ino != mapping.inode) continue;
    if (status.st_dev == mapping.device || read_link(entry.source) == path) return index_of(entry);
  }
  struct stat status{};
  if (without_deleted(path) == path) {
    if (stat(path.c_str(), &status) != 0) return failed_to("find the mapped file " + printable(path));
    // This belongs to libc, and travels in the image with it, so as to outlast a system update.
    if (name_of(path) == "gconv-modules.cache") status.st_nlink = 0;
    return index_of(entry_for(status, path, path));
  }
  status.st_dev = mapping.device;
  status.st_ino = mapping.inode;
  status.st_mode = S_IRUSR | S_IWUSR;
  status.st_nlink = 1;
  const std::optional<std::string> name = find_name(path, status);
  if (name && stat(name->c_str(), &status) == 0) return index_of(entry_for(status, *name, *name));
  status.st_nlink = 0;
  return index_of(entry_for(status, path, ""));
}

Status FileSaver::check_room_for(uint64_t size, std::string_view what) const {
  if (blobs_.size() + size <= room_ / 2) return {};
  return Error{compose("{} holds {} MiB, too much to copy with {} MiB of memory free", printable(what),
                       size >> 20, room_ >> 20)}
      .advise("keep such data in a file that has a name");
}

// With no descriptor and no name, all that the app can ever see of a file is what it has mapped.
Status FileSaver::copy_mapping(const SharedMapping& mapping, File& file) {
  if (Status room = check_room_for(mapping.length, mapping.path); !room) return room;
  // Unlike a plain copy, this reads protected pages, and stops at the file's end.
  const Fd own(mapping.memory < 0 ? open(compose("{}/mem", kOwnProc).c_str(), O_RDONLY | O_CLOEXEC) : -1);
  const int memory = std::max(mapping.memory, own.get());
  const auto blob = memory >= 0 ? copy_range(memory, mapping.address, mapping.length, blobs_) : std::nullopt;
  if (!blob) return failed_to("copy the mapping of " + printable(mapping.path));
  if (blob->size > 0) {
    file.runs.push_back({mapping.offset, *blob});
    file.size = std::max(file.size, mapping.offset + blob->size);
  }
  file.copied = true;
  return {};
}

Status FileSaver::add(const SharedMapping& mapping) {
  auto mapped = std::ranges::find_if(
      mapped_, [&](const MappedFile& m) { return m.device == mapping.device && m.inode == mapping.inode; });
  if (mapped == mapped_.end()) {
    const Result<uint32_t> index = find_mapped(mapping);
    if (!index) return index.error();
    mapped = mapped_.insert(mapped, {mapping.device, mapping.inode, index.unchecked()});
  }
  Entry& entry = entries_[mapped->file];
  if (mapping.writable) mapped->writable = entry.named.is_mapped = entry.file.written = true;
  const bool is_in_another_image = mapping.root_has_it && is_shared_window_path(mapping.path);
  return entry.source.empty() && !is_in_another_image ? copy_mapping(mapping, entry.file) : Status();
}

Status FileSaver::copy(Entry& entry) {
  File& file = entry.file;
  const uint64_t stored = std::min<uint64_t>(file.size, entry.named.seen.status.st_blocks * 512);
  if (Status room = check_room_for(stored, file.path); !room) return room;
  if (read_aside(entry.source.c_str(), [&](int fd) { return copy_contents(fd, file, blobs_); })) return {};
  return failed_to("copy the contents of " + printable(file.path));
}

// A file that can't be read stays unhashed, and a restart then accepts it only if it was never touched.
void FileSaver::hash_now(Entry& entry) {
  File& file = entry.file;
  // Nothing shows a write through a mapping, so such a file can't wait.
  const bool whole = entry.named.is_mapped || file.copied || hashed_now_ + file.size <= kHashedInStall;
  std::optional<Hash> hash = Hash{};
  if (file.size > 0) {
    hash.reset();
    read_aside(entry.source.c_str(), [&](int fd) {
      hash = whole ? hash_range(fd, 0, file.size) : hash_edges(fd, file.size);
      return true;
    });
  }
  if (!whole) {
    entry.named.edges = hash;
  } else if (hash) {
    hashed_now_ += file.size;
    file.hashed = true;
    file.hash = *hash;
  }
}

Status FileSaver::settle(Entry& entry) {
  File& file = entry.file;
  const bool named = file.home == File::Home::named;
  // These are the app's memory rather than its output: they go back to what they held.
  const bool as_memory = file.written && !file.stream && file.size <= kLargestCopiedMapping &&
                         (entry.named.is_mapped || parent_of(file.path) == "/dev/shm");
  if (!file.copied && (!named || as_memory)) {
    if (Status copied = copy(entry); !copied) return copied;
  }
  if (!named) return {};
  entry.named.is_mapped |= as_memory;
  entry.named.settled = has_settled(entry.named.seen.status);
  if (!recall_hash(entry.named, file) && file.written) hash_now(entry);
  return {};
}

Status FileSaver::settle() {
  Status status;
  const auto settle_all = [&] {
    for (Entry& entry : entries_) {
      if (status) status = settle(entry);
    }
  };
  // One task serves all files. If there is none to be had, each finds that out for itself.
  if (!entries_.empty() && !run_aside(settle_all)) settle_all();
  return status;
}

void FileSaver::offer_to(Carrier& carrier) const {
  for (const Entry& entry : entries_) {
    if (entry.file.home == File::Home::named && !entry.file.copied)
      carrier.add_open(entry.named.seen, entry.file);
  }
}

bool FileSaver::has_outputs() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.file.home == File::Home::named && entry.file.written;
  });
}

bool FileSaver::has_writable_mappings() const { return std::ranges::any_of(mapped_, &MappedFile::writable); }

int FileSaver::hash_and_sync(Past& past) {
  Syncer syncer;
  Hasher hasher(past, syncer);
  InodeSet synced;
  std::set<std::string> open_paths;
  for (Entry& entry : entries_) {
    if (entry.file.home != File::Home::named) continue;
    hasher.finish(entry.named, entry.file);
    open_paths.insert(entry.file.path);
    // One that is open only for reading may have been written before.
    if (entry.file.written) synced.emplace(entry.named.seen.status.st_dev, entry.named.seen.status.st_ino);
  }
  for (File& file : finish_closed_files(std::move(synced), past, hasher, syncer)) {
    if (!open_paths.contains(file.path)) entries_.push_back({std::move(file)});
  }
  return syncer.error();
}

void FileSaver::move_into(Records& records) {
  for (Entry& entry : entries_) records.files.push_back(std::move(entry.file));
  records.mapped = std::move(mapped_);
}

}  // namespace hkc::host::files
