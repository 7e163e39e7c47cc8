// Saving the address space.
#pragma once

#include <array>
#include <optional>

#include "src/host/stopped/memory/pages.h"
#include "src/image/stopped/raw_writer.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host {

// The steps come in the order declared. list(), save() and the check, if they return false, have told the
// Refusal why.
class MemorySnapshot {
 public:
  // `left_out` and the writer's own memory do not go into the image.
  MemorySnapshot(image::RawWriter& writer, image::MemoryRange left_out, Refusal& refusal)
      : writer_(writer), left_out_(left_out), refusal_(refusal) {}

  // Whatever is mapped after this stays out of the image.
  bool list();
  // Their contents are the concern of files::Snapshot.
  template <class Visit>
  void for_each_shared_file(const Visit& visit) const {
    for (const Entry& entry : entries_) {
      if (entry.backing == Backing::shared_file) visit(entry.mapping);
    }
  }
  // The most memory that a snapshot in the background could take.
  uint64_t background_cost() const { return background_cost_; }
  // Before a clone: copies what it would lack, or would see change. False if the foreground has to do
  // instead.
  bool copy_what_a_clone_misses();
  // Notes all pages with the writer, and stores the records. This object must live until the writer has
  // flushed.
  bool save(ProcessRecord record);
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
  bool refer_to_file(const Mapping& mapping, MappingRecord& record);
  uint64_t bytes_before_end_of_file(const Mapping& mapping);
  void add_pages(const Mapping& mapping, PageRun run, bool may_fault);
  int memory_fd();
  TextRecord add_text(std::string_view text);
  void describe_layout(ProcessRecord& record);

  image::RawWriter& writer_;
  image::MemoryRange left_out_;
  Refusal& refusal_;
  sys::MappedVector<char> smaps_;
  sys::MappedVector<Entry> entries_;
  sys::MappedVector<Copy> copies_;
  sys::MappedVector<char> copied_bytes_;
  sys::MappedVector<MappingRecord> records_;
  sys::MappedVector<char> text_;
  std::optional<sys::RawFile> memory_;
  std::array<char, PATH_MAX> program_ = {};
  uint64_t background_cost_ = 0;
};

}  // namespace hkc::host
