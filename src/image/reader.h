// Reads one image, and the bases of a delta. No call succeeds before its checksums have been checked.
// Its threads and buffers are gone when a call returns; between calls it holds only heap memory and one
// descriptor for each file.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/image/manifest.h"
#include "src/image/section.h"

namespace hkc::image {

struct Index;

// The device memory that hkc copies itself, by device address.
inline constexpr std::string_view kDeviceSection = "device";

struct ReaderOptions {
  // An image is code. Without this, one that another user owns or can write is refused.
  bool any_owner = false;
  // Without its bases a delta can be described, but not read.
  bool open_bases = true;
  // For a reader inside a running app: keeps the low numbers free.
  bool high_descriptors = false;
  // Called now and then from read() and verify(), on the caller's thread.
  std::function<void(uint64_t done, uint64_t total)> progress;
};

struct VerifyOptions {
  std::string_view section;     // Empty: all of them.
  bool only_inherited = false;  // Only what a delta takes from its bases.
  bool keep_cached = false;     // It will be read again soon.
};

class Reader {
 public:
  // Checks the header, the index and the manifest. An error starts with the path.
  static Result<Reader> open(const std::string& path, const ReaderOptions& options = {});
  // The same, from an index that is known to be sound.
  static Result<Reader> open(Index index, const ReaderOptions& options);
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  const std::string& path() const;
  const Manifest& manifest() const;
  uint32_t format() const;
  Hash id() const;
  uint64_t sequence() const;
  const Timing& timing() const;
  const Totals& totals() const;
  // The sizes of the files of its bases, nearest first, if they are open.
  std::vector<uint64_t> base_sizes() const;
  const std::vector<Section>& sections() const;
  const Section* find(std::string_view section) const;  // Null if there is none.
  // How many bytes are not in pages of zeros, among the section's chunks that start in `range`.
  uint64_t content_bytes(const Section& section, Extent range) const;
  std::vector<int> own_descriptors() const;
  // In a restarted process, which does not have them. Only the destructor may follow.
  void forget_descriptors();

  Result<std::string> blob(std::string_view section) const;
  // Fills the targets, which must not overlap in address, on all allowed cores. Pass many in one call.
  // After an error their contents are undefined.
  Status read(std::string_view section, std::span<const Target> targets) const;
  // Checks every byte of the file, and all that it takes from its bases.
  Status verify(const VerifyOptions& options = {}) const;

  // For WriterOptions::base_chunks.
  std::vector<Hash> chunk_hashes() const;

 private:
  struct State;
  explicit Reader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace hkc::image
