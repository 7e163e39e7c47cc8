// Writes one image. A section is a named, sparse range of bytes keyed by a 64-bit address; a blob is a
// section that starts at 0 and has no holes.
//
// The functions marked noexcept may run while the app's threads are stopped, or in a raw clone of the
// process: they use no malloc, no locks and no thread-local data. They keep the first failure for outcome(),
// and do nothing after it. One thread calls them at a time.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/base/settings/settings.h"
#include "src/image/manifest.h"

namespace hkc::image {

class Reader;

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

struct Written {
  std::string path;
  uint64_t sequence = 0;
  Totals totals;
  Timing timing;
};

struct MemoryRange {
  uintptr_t start = 0;
  size_t size = 0;
};

class Writer {
 public:
  // The file can't be seen under a name that ends in ".hkc" until commit(), and is dropped without one.
  static Result<Writer> create(const WriterOptions& options, const Manifest& manifest);
  Writer(Writer&& other) noexcept;
  ~Writer();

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
  // Flushes and syncs, and opens what has been added so far. The reader works whatever becomes of the image
  // and of its bases' names.
  Result<Reader> read_back();
  // Gives the image up, for a reason of the caller's.
  void abort(std::string_view why, int os_error = 0) noexcept;
  // Flushes, writes the index, syncs and names the file. In a clone of the process that made the writer,
  // it waits, for 30 s at most, until that process calls set_timing() or ends.
  bool commit() noexcept;

  // For the process that made the writer; these reach a clone through shared memory. The writer
  // measures `written_us` itself if it is 0.
  void set_timing(const Timing& timing) noexcept;
  // After commit() has returned or the clone has ended.
  Result<Written> outcome() const;

  // What a snapshot of the process must leave out, and a clone must keep. The mappings are right until the
  // next add or flush, which may map more; unused entries are empty or -1.
  std::array<MemoryRange, 8> own_memory() const noexcept;
  std::array<int, 2> own_descriptors() const noexcept;
  // In a restarted process, which has neither: makes the destructor do nothing.
  void forget() noexcept { state_ = nullptr; }

 private:
  struct State;
  explicit Writer(State* state) : state_(state) {}

  State* state_;
};

}  // namespace hkc::image
