#include "src/host/stopped/files/file_saver.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "src/base/log.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

constexpr uint64_t kHashedInStall = 4 << 20;  // In all; about a millisecond.
constexpr uint64_t kEdge = 64 << 10;
constexpr uint64_t kLargestHashedInput = 64 << 20;
constexpr uint64_t kLargestCopiedNamed = 256 << 20;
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

// A program that goes back into its output mostly does so for a header, or for the last record.
std::optional<Hash> hash_edges(int fd, uint64_t size) {
  const uint64_t edge = std::min(size, kEdge);
  const std::optional<Hash> head = hash_range(fd, 0, edge);
  const std::optional<Hash> tail = hash_range(fd, size - edge, edge);
  if (!head || !tail) return std::nullopt;
  const std::array both{*head, *tail};
  return hash_bytes(both.data(), sizeof both);
}

}  // namespace

FileSaver::Entry& FileSaver::entry_for(const struct stat& status, std::string_view link, std::string source) {
  const auto [known, added] = by_inode_.try_emplace({status.st_dev, status.st_ino}, entries_.size());
  if (!added) return entries_[known->second];
  File file{.path = std::string(without_deleted(link)),
            .mode = status.st_mode & ACCESSPERMS,
            .size = static_cast<uint64_t>(status.st_size),
            .modified_ns = sys::to_nanoseconds(status.st_mtim)};
  if (std::optional<std::string> name = find_name(link, status)) {
    file.path = std::move(*name);
  } else if (link.starts_with(kMemfd)) {
    file.home = File::Home::memfd;
    file.path.erase(0, kMemfd.size());
  } else {
    file.home = File::Home::unlinked;
  }
  return entries_.emplace_back(Entry{std::move(file), status, std::move(source)});
}

Result<uint32_t> FileSaver::add(const Probe& probe) {
  Entry& entry = entry_for(probe.status, probe.link, path_of_fd(probe.fd));
  File& file = entry.file;
  if (can_write(probe.flags)) {
    file.written = true;
    entry.in_place |= (probe.flags & O_APPEND) == 0 && lseek(probe.fd, 0, SEEK_CUR) < probe.status.st_size;
  }
  if (file.home == File::Home::memfd) {
    struct statfs system{};
    if (fstatfs(probe.fd, &system) == 0 && system.f_type == HUGETLBFS_MAGIC) {
      return refuse(probe, "a memfd of huge pages");
    }
    file.seals = std::max(fcntl(probe.fd, F_GET_SEALS), 0);
  }
  if (file.home == File::Home::unlinked && file.written && probe.status.st_nlink > 0 &&
      !name_of(file.path).starts_with(".nfs")) {
    return refuse(probe, compose("the output {}, which now has a name in another folder", file.path),
                  "open it by that name");
  }
  return index_of(entry);
}

uint32_t FileSaver::add_stream(const Probe& probe) {
  // An entry of its own, since the app may also have opened the file itself.
  const File file{.path = probe.link,
                  .size = static_cast<uint64_t>(probe.status.st_size),
                  .modified_ns = sys::to_nanoseconds(probe.status.st_mtim),
                  .written = true,
                  .stream = true};
  return index_of(entries_.emplace_back(Entry{file, probe.status, path_of_fd(probe.fd)}));
}

Result<uint32_t> FileSaver::find_mapped(const SharedMapping& mapping) {
  const std::string path(mapping.path);
  // On btrfs and overlayfs, /proc and stat() disagree about the device.
  for (const Entry& entry : entries_) {
    if (entry.file.stream || entry.status.st_ino != mapping.inode) continue;
    if (entry.status.st_dev == mapping.device || read_link(entry.source) == path) return index_of(entry);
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
  const Fd memory(open(compose("{}/mem", kOwnProc).c_str(), O_RDONLY | O_CLOEXEC));
  const auto blob = memory ? copy_range(memory.get(), mapping.address, mapping.length, blobs_) : std::nullopt;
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
  if (mapping.writable) mapped->writable = entry.mapped_writable = entry.file.written = true;
  return entry.source.empty() ? copy_mapping(mapping, entry.file) : Status();
}

bool FileSaver::add_appended(const char* path) {
  struct stat status{};
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const auto writes_it = [&](const Entry& entry) {
    return entry.file.written && same_inode(entry.status, status);
  };
  if (std::ranges::any_of(entries_, writes_it)) return true;
  const size_t known = entries_.size();
  File& file = entry_for(status, path, path).file;
  file.written = true;
  file.closed = entries_.size() > known;
  return true;
}

Status FileSaver::copy(Entry& entry) {
  File& file = entry.file;
  const uint64_t stored = std::min<uint64_t>(file.size, entry.status.st_blocks * 512);
  if (Status room = check_room_for(stored, file.path); !room) return room;
  if (read_aside(entry.source.c_str(), [&](int fd) { return copy_contents(fd, file, blobs_); })) return {};
  return failed_to("copy the contents of " + printable(file.path));
}

// A file that can't be read stays unhashed, and a restart then accepts it only if it was never touched.
void FileSaver::hash_now(Entry& entry) {
  File& file = entry.file;
  // Nothing shows a write through a mapping, so such a file can't wait.
  const bool whole = entry.mapped_writable || file.copied || hashed_now_ + file.size <= kHashedInStall;
  std::optional<Hash> hash = Hash{};
  if (file.size > 0) {
    hash.reset();
    read_aside(entry.source.c_str(), [&](int fd) {
      hash = whole ? hash_range(fd, 0, file.size) : hash_edges(fd, file.size);
      return true;
    });
  }
  if (!whole) {
    entry.edges = hash;
  } else if (hash) {
    hashed_now_ += file.size;
    file.hashed = true;
    file.hash = *hash;
  }
}

Status FileSaver::settle() {
  for (Entry& entry : entries_) {
    const File& file = entry.file;
    const bool named = file.home == File::Home::named;
    // These are the app's memory rather than its output: they go back to what they held.
    const bool as_memory = file.written && !file.stream && !file.closed && file.size <= kLargestCopiedNamed &&
                           (entry.mapped_writable || parent_of(file.path) == "/dev/shm");
    if (!file.copied && (!named || as_memory)) {
      if (Status copied = copy(entry); !copied) return copied;
    }
    if (named && file.written) hash_now(entry);
  }
  return {};
}

bool FileSaver::has_outputs() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.file.home == File::Home::named && entry.file.written;
  });
}

// The app may be running again. A hash counts only if the bytes under it are still those of the checkpoint.
void FileSaver::hash_later(Entry& entry, int fd) {
  File& file = entry.file;
  const std::optional<Hash> hash = hash_range(fd, 0, file.size);
  const bool same_edges = file.written && entry.edges == hash_edges(fd, file.size);
  struct stat now{};
  if (!hash || fstat(fd, &now) != 0) return;
  const bool untouched =
      now.st_size == entry.status.st_size && sys::to_nanoseconds(now.st_mtim) == file.modified_ns;
  const bool extended = !entry.in_place && now.st_size > entry.status.st_size;
  file.hashed = file.written ? same_edges && (untouched || extended) : untouched;
  file.hash = *hash;
}

int FileSaver::sync_and_hash(Entry& entry) {
  const File& file = entry.file;
  if (is_name_service_cache(file)) return 0;
  if (file.home != File::Home::named || (!file.written && file.size > kLargestHashedInput)) return 0;
  int sync_error = 0;
  read_aside(file.path.c_str(), [&](int fd) {
    if (struct stat now{}; fstat(fd, &now) != 0 || !same_inode(now, entry.status)) return false;
    // The image must not outlive, in a crash, output that it takes for written.
    if (file.written && !file.stream && fdatasync(fd) != 0 && errno != EINVAL && errno != EROFS)
      sync_error = errno;
    if (!file.hashed) hash_later(entry, fd);
    return true;
  });
  return sync_error;
}

int FileSaver::finish(Records& records) {
  for (Entry& entry : entries_) {
    if (const int code = sync_and_hash(entry); code != 0) return code;
    records.files.push_back(std::move(entry.file));
  }
  records.mapped = std::move(mapped_);
  return 0;
}

}  // namespace hkc::host::files
