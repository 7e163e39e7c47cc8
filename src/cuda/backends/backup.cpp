#include "src/cuda/backends/backup.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/cuda/backends/backends.h"
#include "src/cuda/backends/copy_pipeline.h"
#include "src/cuda/device.h"
#include "src/cuda/own_calls.h"
#include "src/driver/logged_call.h"
#include "src/image/format.h"
#include "src/image/preloaded.h"
#include "src/image/stopped/parallel.h"
#include "src/image/unpacker.h"
#include "src/sys/io.h"

namespace hkc::cuda {
namespace {

using direct::Batch;
using direct::CopyPipeline;

char* start_of(Batch batch) { return static_cast<char*>(batch.front().memory); }
uint64_t size_of(Batch batch) {
  return static_cast<char*>(batch.back().memory) + batch.back().size - start_of(batch);
}

// One core copies more slowly than the link. Zeros are not copied into `fresh` memory, which stays untouched.
void copy_on_all_cores(char* to, const char* from, uint64_t bytes, bool fresh) {
  constexpr uint64_t kShare = 2 << 20;
  constexpr uint64_t kStep = 64 << 10;
  std::atomic<uint64_t> next{0};
  image::run_workers(image::workers_for(bytes), [&](unsigned) {
    for (uint64_t share = 0; (share = next.fetch_add(kShare)) < bytes;) {
      for (uint64_t at = share; at < std::min(share + kShare, bytes); at += kStep) {
        const uint64_t size = std::min(kStep, bytes - at);
        if (!fresh || !sys::is_zero(from + at, size)) std::memcpy(to + at, from + at, size);
      }
    }
  });
}

void offer_preloading(image::Writer& writer) {
  if (image::limits_allow_preloading()) writer.add_blob(image::kTakesPreloadedSection, "");
}

void copy_preloaded(std::span<const image::Target> preloaded, Batch batch) {
  for (const image::Target& to : batch) {
    image::for_each_overlap(preloaded, to.address, to.size,
                            [&](const image::Target&, const char* from, uint64_t skipped, uint64_t size) {
                              copy_on_all_cores(static_cast<char*>(to.memory) + skipped, from, size, false);
                            });
  }
}

void log_step(std::string_view step, uint64_t bytes, std::chrono::steady_clock::time_point start) {
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  log_debug("device memory {} in {:.6f} s: {}", step, time.count(), format_bytes(bytes));
}

enum class Direction { download, upload };

void copy_batches(const ContextMemory& memory, Direction direction,
                  const std::function<void(Batch)>& on_host) {
  if (memory.ranges.empty()) return;
  const driver::LoggedCalls logged(direction == Direction::download ? "cuMemcpyDtoHAsync"
                                                                    : "cuMemcpyHtoDAsync");
  const InContext scope(memory.context);
  driver::check(scope.result(), "can't use the context of device memory");
  CopyPipeline pipeline(memory.ranges);
  direction == Direction::download ? pipeline.download(on_host) : pipeline.upload(on_host);
}

void map_blocks(const ContextMemory& memory) {
  const driver::LoggedCalls logged("cuMemCreate, cuMemMap and cuMemSetAccess");
  for (const auto& block : memory.blocks) block->map(memory.peers);
}

}  // namespace

MemoryBackup::~MemoryBackup() {
  if (!preloaded_.empty()) munmap(preloaded_[0].memory, bytes_);
}

void MemoryBackup::list_memory() {
  memory_ = memory_backend().own_memory(any_contexts());
  for (const ContextMemory& part : memory_) {
    for (const image::Extent& range : part.ranges) bytes_ += range.size;
  }
}

Status MemoryBackup::save(image::Writer* writer, uint64_t room) {
  return attempt([&] {
    list_memory();
    if (bytes_ == 0) return;
    await_idle();
    const auto start = std::chrono::steady_clock::now();
    if (bytes_ <= room && !fault_at("direct.stage") &&
        staged_.emplace().resize(bytes_ + image::kChunkBytes)) {
      stage();
      if (writer != nullptr) add_to(*writer);
    } else if (writer == nullptr) {
      fail(error("its {} of device memory don't fit in the host's free memory", format_bytes(bytes_))
               .advise(
                   "give the job more memory; a checkpoint needs none if this is the job's first process"));
    } else {
      staged_.reset();
      stream(*writer);
    }
    log_step(staged_ ? "staged" : "streamed", bytes_, start);
  });
}

// Saved as the process's own memory, it must be cut into the same chunks each time, for the sake of deltas.
char* MemoryBackup::staged_copy() {
  return staged_->data() + -reinterpret_cast<uintptr_t>(staged_->data()) % image::kChunkBytes;
}

void MemoryBackup::stage() {
  is_own_memory_ = true;
  madvise(staged_->data(), staged_->size(), MADV_HUGEPAGE);
  char* next = staged_copy();
  for (const ContextMemory& part : memory_) {
    copy_batches(part, Direction::download, [&](Batch batch) {
      copy_on_all_cores(std::exchange(next, next + size_of(batch)), start_of(batch), size_of(batch), true);
    });
  }
}

void MemoryBackup::add_to(image::Writer& writer) {
  if (!staged_) return;
  is_own_memory_ = false;
  offer_preloading(writer);
  const char* next = staged_copy();
  for (const ContextMemory& part : memory_) {
    for (const image::Extent& range : part.ranges)
      writer.add(image::kDeviceSection, range.address, std::exchange(next, next + range.size), range.size);
  }
}

void MemoryBackup::stream(image::Writer& writer) {
  offer_preloading(writer);
  for (const ContextMemory& part : memory_) {
    copy_batches(part, Direction::download, [&](Batch batch) {
      for (const image::Target& each : batch)
        writer.add(image::kDeviceSection, each.address, each.memory, each.size);
      if (!writer.flush()) fail(writer.outcome().error());
    });
  }
  // Open from now on, so neither a failure of the image nor the deletion of its bases can take the copy away.
  file_ = writer.read_back().value();
}

Status MemoryBackup::verify_bases() const {
  if (!file_) return {};
  return file_->verify({.section = image::kDeviceSection, .only_inherited = true});
}

Status MemoryBackup::release() {
  return attempt([&] {
    for (const ContextMemory& part : memory_) {
      const driver::LoggedCalls logged("cuMemUnmap");
      for (const auto& block : part.blocks) block->unmap();
    }
  });
}

Status MemoryBackup::discard() {
  return attempt([&] {
    list_memory();
    if (bytes_ != 0) await_idle();
    release().value();
  });
}

Status MemoryBackup::refill() {
  const auto start = std::chrono::steady_clock::now();
  Status refilled = attempt([&] {
    const char* next = staged_ ? staged_copy() : nullptr;
    for (const ContextMemory& part : memory_) {
      map_blocks(part);
      copy_batches(part, Direction::upload, [&](Batch batch) {
        if (!preloaded_.empty()) return copy_preloaded(preloaded_, batch);
        if (file_) {
          Status read = fault_point("direct.read");
          if (read) read = file_->read(image::kDeviceSection, batch);
          unreadable_ = !read;
          return read.value();
        }
        copy_on_all_cores(start_of(batch), std::exchange(next, next + size_of(batch)), size_of(batch), false);
      });
    }
  });
  if (refilled && bytes_ != 0) log_step("refilled", bytes_, start);
  return refilled;
}

Status MemoryBackup::restarted(const std::string& image, const image::Manifest& expected,
                               uint64_t preloaded) {
  if (is_own_memory_) return {};
  if (file_) file_->forget_descriptors();
  if (staged_) staged_->forget();
  file_.reset();
  staged_.reset();
  if (bytes_ == 0) return {};
  return attempt([&] {
    // hkc-restart has checked its owner, and verified this section.
    file_ = image::Reader::open(image, {.any_owner = true, .high_descriptors = true}).value();
    const image::Manifest& found = file_->manifest();
    const image::Section* section = file_->find(image::kDeviceSection);
    if (found.run != expected.run || found.created_ns != expected.created_ns || section == nullptr ||
        section->totals.raw != bytes_) {
      fail(error("{} does not hold this process's device memory", image));
    }
    if (preloaded == 0) return;
    preloaded_ = image::preloaded_layout(*section, preloaded);
    log_debug("hkc-restart has read the device memory already");
  });
}

image::MemoryRange MemoryBackup::own_memory() const {
  if (!staged_ || is_own_memory_) return {};
  return {reinterpret_cast<uintptr_t>(staged_->data()), staged_->size()};
}

std::vector<int> MemoryBackup::own_descriptors() const {
  return file_ ? file_->own_descriptors() : std::vector<int>();
}

}  // namespace hkc::cuda
