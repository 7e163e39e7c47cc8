// Becoming the app. Its memory is first built in a zone that neither it nor hkc-restart uses, by ordinary
// code on all cores. Then the restorer unmaps hkc-restart, and moves each mapping into place.
#pragma once

#include <functional>
#include <optional>

#include "restore/image/large_files.h"
#include "restore/memory/script.h"
#include "src/host/records/tree.h"

namespace hkc::restore {

// The steps come in the order declared, and fail() on an error.
class AddressSpace {
 public:
  // `values` is for HandOver::values.
  AddressSpace(const SavedProcess& saved, PathMaps maps, std::string values);

  // Makes the next read() load this section too, and leave it to the app; see src/image/preloaded.h.
  void preload(const image::Section& device) { device_ = &device; }
  // The member's inherited pages come from `base`, which is the parent's, in a process that was forked after
  // its read(). `member` must outlive this object.
  void read(const image::Reader& reader, std::string_view section, const host::Member* member = nullptr,
            AddressSpace* base = nullptr);
  // In a forked child, in place of the next steps.
  void discard();
  void settle();
  void map_shared_files(const std::function<Fd(const host::MappingRecord&)>& file_of);
  // `attached` says where this process has the System V segment with an id.
  void map_segments(const std::function<std::span<char>(uint64_t id)>& attached);
  // `program` is a descriptor for /proc/self/exe to show, or -1. The process must have one thread.
  [[noreturn]] void take_over(int program, uint32_t hand_over_flags);

 private:
  struct Range {
    uint64_t start = 0;
    uint64_t size = 0;
    bool operator==(const Range&) const = default;
  };

  bool is_usertrap(const host::MappingRecord& mapping) const;
  bool has_pages(const host::MappingRecord& mapping) const;
  std::span<const host::PageRange> inherited_in(const host::MappingRecord& mapping) const;
  bool has_twins(const host::MappingRecord& mapping) const;
  void read_device(const image::Reader& reader) const;
  void read_twins(const image::Reader& reader) const;
  size_t index_at(uint64_t address) const;
  uint64_t take_mapping_from(AddressSpace& base, size_t index);
  void inherit(const AddressSpace& base, size_t index, uint64_t taken);
  void undo_patches();
  void back_data_files();
  void choose_zone();
  void settle_vdso();
  void script_mappings();
  void script_layout(int program);

  const SavedProcess& saved_;
  PathMaps maps_;
  std::string values_;
  const image::Section* memory_ = nullptr;
  std::span<const host::PageRange> inherited_;
  std::span<const host::Twin> twins_;
  const image::Section* device_ = nullptr;
  uint64_t device_copy_ = 0;
  // In the zone: the kernel's pages, the restorer, the staged mappings, and the device's memory.
  Range zone_;
  Range restorer_;
  std::vector<uint64_t> staged_;     // For each mapping; 0 if the restorer makes it from nothing.
  std::vector<Range> kernel_pages_;  // This process's vvar and vDSO.
  Range own_vdso_;
  Range own_usertrap_;
  std::optional<uint64_t> kernel_pages_home_;  // Where they go, if they are what the app had.
  std::optional<Script> script_;
};

// A joined thread is still in the kernel for a moment, and may still touch its stack.
void await_one_thread();

}  // namespace hkc::restore
