// Saving the address space.
#pragma once

#include <array>
#include <optional>

#include "src/host/stopped/memory/followed_files.h"
#include "src/host/stopped/memory/pages.h"
#include "src/image/stopped/raw_writer.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host {

// Bytes of the process's memory, and where to read them.
struct PagePiece {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t source = 0;      // The address, or that of a copy.
  bool may_fault = false;   // It can be read only through /proc.
  bool is_private = false;  // A forked child would have it too, and a copy of its own once either writes it.
};

// The steps come in the order declared. list(), find_pages() and the check, if they return false, have told
// the Refusal why.
class MemorySnapshot {
 public:
  // `left_out` and the own memory of the writer, if this process has one, do not go into the image.
  MemorySnapshot(const image::RawWriter* writer, image::MemoryRange left_out, Refusal& refusal)
      : writer_(writer), left_out_(left_out), refusal_(refusal) {}

  // Whatever is mapped after this stays out of the image.
  bool list();
  // Visits each shared mapping, with whether it is anonymous. What the others hold is the concern of
  // files::Snapshot.
  template <class Visit>
  void for_each_shared(const Visit& visit) const {
    for (const Entry& entry : entries_) {
      const bool anonymous = entry.backing == Backing::shared_anonymous;
      if (entry.backing == Backing::shared_file || (anonymous && !entry.skipped))
        visit(entry.mapping, anonymous);
    }
  }
  bool find_followed_files(FollowedFiles& followed) const;
  // Anonymous memory that other processes map too is saved once, as a file.
  void treat_as_file(uint64_t device, uint64_t inode);
  // The most memory that a snapshot in the background could take.
  uint64_t background_cost() const { return background_cost_; }
  // Before a clone: copies what it would lack, or would see change. False if the foreground has to do
  // instead.
  bool copy_what_a_clone_misses();
  bool find_pages(ProcessRecord record);
  std::span<PagePiece> pieces() const { return pieces_; }
  // What the process section holds.
  std::string_view description() const { return description_.bytes(); }
  // For the pieces that may fault. Negative after a refusal.
  int memory_fd();
  // Notes all that with the writer. This object must live until the writer has flushed.
  void add_to(image::RawWriter& writer);
  // In a clone, after the flush. The app has run on, and may have rewritten a file that it had mapped.
  bool check_data_files();

 private:
  struct Entry {
    Mapping mapping;
    Backing backing;
    bool skipped;  // By skip_contents().
    bool copied;
    int64_t modified_ns = 0;  // Of a privately mapped data file.
  };
  struct Copy {
    PageRun run;
    uint64_t offset;  // In copied_bytes_.
  };

  // Memory of hkc's.
  struct OwnRange {
    image::MemoryRange range;
    bool stays_mapped;
  };

  void list_own_ranges(sys::MappedVector<OwnRange>& own) const;
  void add_entries(Mapping mapping, Backing backing, std::span<const OwnRange> own);
  bool check_aliases();
  std::span<const PageRun> pages_of(const Entry& entry, PageFinder& finder) const;
  void save_entry(const Entry& entry, PageFinder& finder);
  void add_in_stretches(MappingRecord record, std::span<const PageRun> runs);
  bool is_data(const Entry& entry) const;
  bool refer_to_file(const Mapping& mapping, MappingRecord& record);
  uint64_t bytes_before_end_of_file(const Mapping& mapping);
  void add_pages(const Mapping& mapping, PageRun run, bool may_fault);
  TextRecord add_text(std::string_view text);
  void describe_layout(ProcessRecord& record);

  const image::RawWriter* writer_;
  image::MemoryRange left_out_;
  Refusal& refusal_;
  sys::MappedVector<char> smaps_;
  sys::MappedVector<Entry> entries_;
  sys::MappedVector<Copy> copies_;
  sys::MappedVector<char> copied_bytes_;
  sys::MappedVector<PagePiece> pieces_;
  sys::MappedVector<char> description_;
  sys::MappedVector<MappingRecord> records_;
  sys::MappedVector<char> text_;
  std::optional<sys::RawFile> memory_;
  std::array<char, PATH_MAX> program_ = {};
  uint64_t background_cost_ = 0;
};

}  // namespace hkc::host
