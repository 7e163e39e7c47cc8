// What an image holds about open files. Later releases must read it: see src/base/codec.h before changing
// anything.
//
// The layout is: blobs, the encoded Records, the size of those as 8 bytes, the version as 4.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/codec.h"
#include "src/base/hash.h"
#include "src/history/format/records.h"
#include "src/host/records/ipc.h"

namespace hkc::host::files {

// Bulk data, which lies in front of the Records.
struct Blob {
  uint64_t offset = 0;
  uint64_t size = 0;

  void fields(auto& io) { io(offset, size); }
};

// A run of a file's data. What lies between runs is zero.
struct Run {
  uint64_t position = 0;
  Blob data;

  void fields(auto& io) { io(position, data); }
};

// A regular file, however many descriptors and mappings lead to it.
struct File {
  enum class Home : uint8_t { named, unlinked, memfd };

  Home home = Home::named;
  std::string path;  // For a memfd, its name.
  uint32_t mode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  bool written = false;  // The app can write to it: it is an output.
  bool hashed = false;   // `hash` is that of its `size` bytes at the checkpoint.
  Hash hash;
  bool copied = false;  // `runs` are its contents.
  std::vector<Run> runs;
  uint32_t seals = 0;
  bool stream = false;  // It was only the launcher's stdout or stderr, and need not exist at a restart.
  bool closed = false;  // The app had written it, and did not have it open. In version 1, only by appending.
  bool absent = false;  // It did not exist yet. Only the append journal says so, and no image.
  // Since version 2.
  uint64_t inode = 0;
  Hash identity;  // If identity_of() still gives this, the file is unchanged, and need not be read.

  void fields(auto& io) {
    io(home, path, mode, size, modified_ns, written, hashed, hash.low, hash.high, copied, runs, seals, stream,
       closed, inode, identity);
  }
};

// A file, folder or symbolic link that a new machine may lack, and that the image can put back.
struct Carried {
  enum class Role : uint8_t {
    input,      // The app had it open for reading.
    stream,     // The launcher's stdout or stderr.
    temporary,  // The app made it in its temporary folder.
    presumed,   // It has appeared in that folder since the run began, so the app or a child probably made it.
  };

  Role role = Role::input;
  std::string path;
  uint32_t mode = 0;  // With the type.
  uint64_t size = 0;
  int64_t modified_ns = 0;
  bool copied = false;  // `runs` are its contents. Otherwise it was too large, or could not be read.
  std::vector<Run> runs;
  std::string target;  // Of a symbolic link. For a file, the earlier path to which it is a hard link.

  void fields(auto& io) { io(role, path, mode, size, modified_ns, copied, runs, target); }
};
constexpr Carried::Role last_value(Carried::Role) { return Carried::Role::presumed; }

// All of a file's shared mappings, under the name that /proc gave it.
struct MappedFile {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint32_t file = 0;
  bool writable = false;

  void fields(auto& io) { io(device, inode, file, writable); }
};

struct Lock {
  enum class Owner : uint8_t { process, description, flock };

  Owner owner = Owner::process;
  bool exclusive = false;
  int64_t start = 0;
  int64_t length = 0;  // 0: to the end.

  void fields(auto& io) { io(owner, exclusive, start, length); }
};

enum class KindId : uint8_t {
  stdio,
  regular,
  path,
  kernel_file,
  device,
  pipe,
  eventfd,
  timerfd,
  signalfd,
  epoll,
  socket_pair,
  socket,
  outlet,
  tcp,
  inotify,
  pidfd,
  leftover,
};

// An open file description: what dup() shares.
struct Description {
  KindId kind = KindId::stdio;
  std::vector<int> fds;
  int flags = 0;      // As F_GETFL gives them.
  std::string state;  // The kind's own record.

  void fields(auto& io) { io(kind, fds, flags, state); }
};

// Which entries of the append journal came after a checkpoint.
struct JournalMark {
  uint64_t lineage = 0;  // Tells apart runs that share a journal and write different files.
  uint64_t position = 0;

  void fields(auto& io) { io(lineage, position); }
};

// A System V object.
struct IpcObject {
  IpcKind kind = IpcKind::memory;
  int seen = 0;  // Its id, as the job knows it.
  int real = 0;  // The kernel's. A mapping of a segment has this as its inode.
  int key = 0;
  uint32_t mode = 0;
  uint64_t size = 0;  // A segment's bytes, a set's semaphores, or the bytes that a queue may hold.
  bool is_removed = false;
  bool was_operated = false;
  std::vector<Run> runs;
  std::vector<uint16_t> values;
  std::vector<std::string> messages;  // Each starts with its type.

  void fields(auto& io) {
    io(kind, seen, real, key, mode, size, is_removed, was_operated, runs, values, messages);
  }
};

// As in termios.
struct TerminalModes {
  static constexpr int kControlling = -1;

  int stream = kControlling;  // The launcher's standard stream that was this terminal.
  uint32_t input = 0;
  uint32_t output = 0;
  uint32_t local = 0;
  std::string characters;

  void fields(auto& io) { io(stream, input, output, local, characters); }
};

struct Records {
  std::string directory;  // Empty: it had been removed.
  uint32_t umask = 0;
  std::string run_lock;
  std::string boot_id;
  std::vector<Description> descriptions;
  std::vector<File> files;
  std::vector<MappedFile> mapped;
  JournalMark journal;  // Only in version 1.
  // Since version 2.
  history::Mark history;
  std::string temporary_folder;  // TMPDIR, or else /tmp.
  int64_t temporary_folder_born_ns = 0;
  std::vector<Carried> carried;  // A folder comes before what it holds.
  std::string ipc_registry;  // Its name. Empty if the run holds no lock by which to tell that it has died.
  std::vector<IpcObject> ipc;
  std::optional<TerminalModes> terminal;

  void fields(auto& io) {
    io(directory, umask, run_lock, boot_id, descriptions, files, mapped, journal, history, temporary_folder,
       temporary_folder_born_ns, carried, ipc_registry, ipc, terminal);
  }
};

// sssd's and nscd's caches, which libc keeps open after a look-up of a user or host. They change all the
// time, and their readers expect that.
inline bool is_name_service_cache(const File& file) {
  return !file.written && (file.path.starts_with("/var/lib/sss/mc/") ||
                           (file.path.starts_with("/var/") && file.path.find("/nscd/") != std::string::npos));
}

// hkc-restart's word that paths were mapped, so those that the app had appended to may now be another run's.
inline constexpr const char* kPathsMappedKey = "paths_mapped";

// hkc-restart's word on the folder of the history that the restarted process goes on with.
inline constexpr const char* kHistoryKey = "history";

// Linux 5.1 has it; older headers don't.
inline constexpr uint32_t kSealFutureWrite = 0x10;

inline bool can_read(int flags) { return (flags & O_PATH) == 0 && (flags & O_ACCMODE) != O_WRONLY; }
inline bool can_write(int flags) { return (flags & O_ACCMODE) != O_RDONLY; }

inline constexpr std::string_view kRecordsSubject = "the image's record of open files";

template <class T>
T decode(std::string_view bytes) {
  return hkc::decode<T>(bytes, kRecordsSubject);
}

// Fails unless `sound`.
inline void require_sound(bool sound) {
  if (!sound) fail(error("{} is damaged", kRecordsSubject));
}

inline constexpr uint32_t kFilesVersion = 2;

struct [[gnu::packed]] Trailer {
  uint64_t size;
  uint32_t version;
};

// What follows the blobs.
inline std::string encode_records(const Records& records) {
  std::string bytes = encode(records);
  const Trailer trailer{bytes.size(), kFilesVersion};
  return bytes.append(reinterpret_cast<const char*>(&trailer), sizeof trailer);
}

struct DecodedRecords {
  Records records;
  std::string_view blobs;
  uint32_t version = kFilesVersion;

  std::string_view bytes(const Blob& blob) const;
  const File& file(uint32_t index) const;
};

// These fail() on anything out of bounds.
DecodedRecords decode_records(std::string_view bytes);

}  // namespace hkc::host::files
