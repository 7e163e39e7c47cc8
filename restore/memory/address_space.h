// Becoming the app. Its memory is first built in a zone that neither it nor hkc-restart uses, by ordinary
// code on all cores. Then the restorer unmaps hkc-restart, and moves each mapping into place.
#pragma once

#include <optional>

#include "restore/image/large_files.h"
#include "restore/memory/script.h"

namespace hkc::restore {

// The steps come in the order declared, and fail() on an error.
class AddressSpace {
 public:
  // `values` is for HandOver::values.
  AddressSpace(const SavedProcess& saved, PathMaps maps, std::string values);

  void load(const image::Reader& reader);
  void map_shared_files(host::files::Restorer& files);
  // `program` is a descriptor for /proc/self/exe to show, or -1. The process must have one thread.
  [[noreturn]] void take_over(int program, uint32_t hand_over_flags);

 private:
  struct Range {
    uint64_t start = 0;
    uint64_t size = 0;
    bool operator==(const Range&) const = default;
  };

  bool is_usertrap(const host::MappingRecord& mapping) const;
  void undo_patches(const image::Section& memory);
  void back_data_files();
  void choose_zone(const image::Section& memory);
  void settle_vdso();
  void script_mappings();
  void script_layout(int program);

  const SavedProcess& saved_;
  PathMaps maps_;
  std::string values_;
  // In the zone: the kernel's pages, the restorer, then the staged mappings.
  Range zone_;
  Range restorer_;
  std::vector<uint64_t> staged_;     // For each mapping; 0 if the restorer makes it from nothing.
  std::vector<Range> kernel_pages_;  // This process's vvar and vDSO.
  Range own_vdso_;
  Range own_usertrap_;
  std::optional<uint64_t> kernel_pages_home_;  // Where they go, if they are what the app had.
  std::optional<Script> script_;
};

}  // namespace hkc::restore
