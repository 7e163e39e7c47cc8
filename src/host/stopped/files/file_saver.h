// Builds the table of the regular files behind the app's descriptors and shared mappings.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/host/stopped/files/carrier.h"
#include "src/host/stopped/files/hasher.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// A MAP_SHARED line of /proc/self/maps that names a file: an ordinary or unlinked one, a memfd, or one in
// /dev/shm. Not anonymous memory ("/dev/zero (deleted)") or a device. Snapshot takes System V memory too.
struct SharedMapping {
  uintptr_t address = 0;
  uint64_t length = 0;
  uint64_t offset = 0;
  uint64_t device = 0;  // makedev() of the line's major and minor.
  uint64_t inode = 0;
  bool writable = false;
  std::string_view path;    // As the line has it, with any " (deleted)".
  int memory = -1;          // The /proc/PID/mem of the process that has it, if that is not this one.
  bool root_has_it = true;  // Whether the job's root maps any of the file.
};

class FileSaver {
 public:
  // `room` is the memory that is free.
  FileSaver(sys::MappedVector<char>& blobs, uint64_t room) : blobs_(blobs), room_(room) {}

  // These come in this order, before the app runs again. The first two return the file's index.
  Result<uint32_t> add(const Probe& probe);
  // For a standard stream: it is hashed as an output is, but is not the app's to restore.
  uint32_t add_stream(const Probe& probe);
  Status add(const SharedMapping& mapping);
  // Copies or hashes what can't wait until the app runs again.
  Status settle();
  void offer_to(Carrier& carrier) const;
  bool has_outputs() const;
  bool has_writable_mappings() const;

  // In the writer, under run_aside(): hashes and syncs these files, and those that the app has closed.
  // Returns 0, or the errno with which one failed to reach its disk.
  int hash_and_sync(Past& past);
  void move_into(Records& records);

 private:
  struct Entry {
    File file;
    NamedFile named;
    std::string source;  // A path that reaches it during the stop. Empty: only mappings do.
  };

  Entry& entry_for(const struct stat& status, std::string_view link, std::string source);
  Result<uint32_t> find_mapped(const SharedMapping& mapping);
  Status copy_mapping(const SharedMapping& mapping, File& file);
  Status check_room_for(uint64_t size, std::string_view what) const;
  Status copy(Entry& entry);
  void hash_now(Entry& entry);
  Status settle(Entry& entry);
  uint32_t index_of(const Entry& entry) const { return &entry - entries_.data(); }

  sys::MappedVector<char>& blobs_;
  uint64_t room_;
  std::vector<Entry> entries_;
  std::map<std::pair<uint64_t, uint64_t>, uint32_t> by_inode_;
  std::vector<MappedFile> mapped_;
  uint64_t hashed_now_ = 0;
};

}  // namespace hkc::host::files
