// Writes one image. A section is a named, sparse range of bytes keyed by a 64-bit address; a blob is a
// section that starts at 0 and has no holes.
//
// RawWriter is the part of Writer (../writer.h) that works while the app's threads are stopped, and in a raw
// clone of the process. It reports no errors itself: it keeps the first failure for Writer::outcome(), and
// does nothing after it. One thread calls it at a time.
#pragma once

#include <array>
#include <chrono>
#include <climits>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "src/base/settings/settings.h"
#include "src/image/format.h"

namespace hkc::image {

class FirstFailure;
class PendingFile;

struct WriterOptions {
  std::string folder;
  // The file's name. With `numbered`, its stem: the file is "<name>-<sequence>.hkc", and the sequence
  // rises past names that are taken. Otherwise a name that is taken is an error.
  std::string name;
  bool numbered = false;
  uint64_t sequence = 1;
  Compression compression;
  std::span<const Hash> base_chunks;  // For a delta: Reader::chunk_hashes() of the manifest's base.
  std::chrono::steady_clock::time_point requested = std::chrono::steady_clock::now();
};

struct Committed {
  std::array<char, PATH_MAX + NAME_MAX + 1> path{};
  uint64_t sequence = 0;
  Totals totals;
  Timing timing;
};

struct MemoryRange {
  uintptr_t start = 0;
  size_t size = 0;
};

class RawWriter {
 public:
  // Section names have at most 47 characters. Ranges of one section may come in any order, but must not
  // overlap. These two only take note: the source is read by the next flush() or commit(), once, so it
  // may change meanwhile without harm to the checksums. `data` must be readable.
  void add(std::string_view section, uint64_t address, const void* data, uint64_t size) noexcept;
  // From a descriptor, by pread: a file, or /proc/self/mem for memory that can't be read directly.
  void add_file(std::string_view section, uint64_t address, int fd, uint64_t offset, uint64_t size) noexcept;
  // Copies `bytes` at once. An empty blob still makes a section.
  void add_blob(std::string_view section, std::string_view bytes) noexcept;

  // Hashes, compresses and writes what was added, on all allowed cores. False after any failure.
  bool flush() noexcept;
  // Gives the image up, for a reason of the caller's.
  void abort(std::string_view why, int os_error = 0) noexcept;
  // Flushes, writes the index, syncs and names the file. In a clone of the process that made the writer,
  // it waits, for 30 s at most, until that process calls set_timing() or ends.
  bool commit() noexcept;

  // For the process that made the writer; these reach a clone through shared memory. The writer
  // measures `written_us` itself if it is 0.
  void set_timing(const Timing& timing) noexcept;
  // Null unless commit() has succeeded, here or in a clone.
  const Committed* committed() const noexcept;

  // What a snapshot of the process must leave out, and a clone must keep. The mappings are right until the
  // next add or flush, which may map more; unused entries are empty or -1.
  std::array<MemoryRange, 8> own_memory() const noexcept;
  std::array<int, 2> own_descriptors() const noexcept;
  // In a restarted process, which has neither: makes the destructor do nothing.
  void forget() noexcept { state_ = nullptr; }

 protected:
  // What has been flushed.
  struct Tables {
    std::span<const SectionRecord> sections;
    std::span<const ExtentRecord> extents;
    std::span<const ChunkRecord> chunks;
    uint64_t file_size = 0;
  };

  RawWriter() = default;
  RawWriter(RawWriter&& other) noexcept;
  ~RawWriter();

  // In this order, with the file opened in between. map_state() returns false if memory is short.
  // `requested_ns` is WriterOptions::requested by the kernel's monotonic clock.
  bool map_state(const WriterOptions& options, int64_t requested_ns);
  PendingFile& file();
  void start(Compression compression);

  // Flushes and syncs. False after any failure.
  bool sync_tables(Tables& tables);
  const FirstFailure& failure() const;
  // Where the image is to be, less any number and extension.
  std::string_view stem() const;

 private:
  struct State;

  State* state_ = nullptr;
};

}  // namespace hkc::image
