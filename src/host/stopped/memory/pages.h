// Which pages of a mapping hold something.
#pragma once

#include "src/host/stopped/common/mappings.h"
#include "src/sys/fault.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"

namespace hkc::host {

struct PageRun {
  uint64_t start = 0;
  uint64_t size = 0;
};

// Answers for the process that made it. Where the kernel won't say, all pages count.
class PageFinder {
 public:
  // Of a private mapping: those that are neither untouched nor still the file's. Valid until the next call.
  std::span<const PageRun> own_pages(const Mapping& mapping);
  // Of shared anonymous memory, where reading an untouched page would allocate it.
  std::span<const PageRun> shared_pages(const Mapping& mapping);

  bool has_pagemap() const { return static_cast<bool>(pagemap_); }
  bool failed() const { return runs_.failed(); }

 private:
  void add(uint64_t start, uint64_t size);
  std::span<const PageRun> found(bool exact, const Mapping& mapping);
  bool scan(const Mapping& mapping, uint64_t unwanted);
  bool read_entries(const Mapping& mapping);
  bool compare_with_file(const Mapping& mapping);
  bool drop_zeros(const Mapping& mapping);
  bool ask_residency(const Mapping& mapping);

  sys::RawFile pagemap_{sys::fault_at(sys::kTerseProc) ? "" : "/proc/thread-self/pagemap"};
  sys::MappedVector<PageRun> runs_;
};

}  // namespace hkc::host
