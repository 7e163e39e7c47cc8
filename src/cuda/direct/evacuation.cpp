#include "src/cuda/direct/evacuation.h"

#include <thread>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/cuda/direct/conveyor.h"
#include "src/cuda/direct/heap.h"
#include "src/cuda/ledger.h"
#include "src/cuda/own_calls.h"
#include "src/driver/logged_call.h"
#include "src/image/parallel.h"
#include "src/sys/io.h"

namespace hkc::cuda::direct {
namespace {

// A gap up to this size costs less to copy than a second transfer costs to start.
constexpr uint64_t kSmallGap = 32 << 10;

char* start_of(Load load) { return static_cast<char*>(load.front().memory); }
uint64_t size_of(Load load) {
  return static_cast<char*>(load.back().memory) + load.back().size - start_of(load);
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

// freeze() can't see the last work of other threads' default streams, and leaves it to the driver's lock.
// That comes too late for us.
void await_idle(CUcontext context, Clock::time_point deadline) {
  const driver::LoggedCalls logged("cuCtxRecordEvent and cuEventQuery");
  CUevent idle = nullptr;
  CUresult result = call_in(context, [&] { return HKC_CU(cuEventCreate)(&idle, CU_EVENT_DISABLE_TIMING); });
  driver::check(result, "can't wait for the GPU");
  for (result = HKC_CU(cuCtxRecordEvent)(context, idle); result == CUDA_SUCCESS;) {
    result = HKC_CU(cuEventQuery)(idle);
    if (result != CUDA_ERROR_NOT_READY || Clock::now() > deadline) break;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    result = CUDA_SUCCESS;
  }
  HKC_CU(cuEventDestroy_v2)(idle);
  if (result == CUDA_ERROR_NOT_READY) fail(error("the GPU did not come to rest").advise("raise HKC_TIMEOUT"));
  driver::check(result, "can't wait for the GPU");
}

void await_all_idle() {
  std::vector<CUcontext> contexts;
  Clock::time_point deadline;
  {
    const Section section(ledger().gate);
    for (const auto& context : ledger().contexts) contexts.push_back(context->handle);
    deadline = std::max(ledger().deadline, Clock::now() + std::chrono::seconds(1));
  }
  for (CUcontext context : contexts) await_idle(context, deadline);
}

void log_step(std::string_view step, uint64_t bytes, Clock::time_point start) {
  const std::chrono::duration<double> time = Clock::now() - start;
  log_debug("device memory {} in {:.6f} s: {}", step, time.count(), format_bytes(bytes));
}

}  // namespace

// The memory of one context.
struct Evacuation::Part {
  CUcontext context = nullptr;
  std::set<CUdevice> peers;
  std::vector<Block*> blocks;
  std::vector<image::Extent> ranges;

  void add_range(CUdeviceptr start, uint64_t bytes) {
    const CUdeviceptr end = start + round_up(bytes, Heap::kAlignment);
    image::Extent* last = ranges.empty() ? nullptr : &ranges.back();
    if (last != nullptr && start - (last->address + last->size) <= kSmallGap &&
        last->address >= heap().block_at(start)->base()) {
      last->size = end - last->address;
    } else {
      ranges.push_back({start, end - start});
    }
  }

  void map() const {
    const driver::LoggedCalls logged("cuMemCreate, cuMemMap and cuMemSetAccess");
    for (Block* block : blocks) block->map(peers);
  }

  void convey(void (Conveyor::*direction)(const std::function<void(Load)>&),
              const std::function<void(Load)>& on_host) const {
    if (ranges.empty()) return;
    const driver::LoggedCalls logged(direction == &Conveyor::download ? "cuMemcpyDtoHAsync"
                                                                      : "cuMemcpyHtoDAsync");
    const InContext scope(context);
    driver::check(scope.result(), "can't use the context of device memory");
    Conveyor conveyor(ranges);
    (conveyor.*direction)(on_host);
  }
};

Evacuation::Evacuation() = default;
Evacuation::~Evacuation() = default;

void Evacuation::list_parts() {
  const Section section(ledger().gate);
  for (const auto& known : ledger().contexts) {
    CUcontext context = known->handle;
    Part part{context, heap().peer_gpus_of(context)};
    for (const auto& block : heap().blocks_of(context)) part.blocks.push_back(block.get());
    for (const auto& [start, allocation] : ledger().allocations.all()) {
      if (allocation.direct_id != 0 && allocation.context == context) part.add_range(start, allocation.bytes);
    }
    for (const image::Extent& range : part.ranges) bytes_ += range.size;
    if (!part.blocks.empty()) parts_.push_back(std::move(part));
  }
}

Status Evacuation::save(image::Writer& writer, uint64_t room) {
  return attempt([&] {
    list_parts();
    if (bytes_ == 0) return;
    await_all_idle();
    const Clock::time_point start = Clock::now();
    if (bytes_ <= room && !fault_at("direct.stage") && staged_.emplace().resize(bytes_)) {
      stage(writer);
    } else {
      staged_.reset();
      stream(writer);
    }
    log_step(staged_ ? "staged" : "streamed", bytes_, start);
  });
}

void Evacuation::stage(image::Writer& writer) {
  madvise(staged_->data(), staged_->size(), MADV_HUGEPAGE);
  char* next = staged_->data();
  for (const Part& part : parts_) {
    part.convey(&Conveyor::download, [&](Load load) {
      copy_on_all_cores(next, start_of(load), size_of(load), true);
      for (const image::Target& each : load) {
        writer.add(image::kDeviceSection, each.address, std::exchange(next, next + each.size), each.size);
      }
    });
  }
}

void Evacuation::stream(image::Writer& writer) {
  for (const Part& part : parts_) {
    part.convey(&Conveyor::download, [&](Load load) {
      for (const image::Target& each : load)
        writer.add(image::kDeviceSection, each.address, each.memory, each.size);
      if (!writer.flush()) fail(writer.outcome().error());
    });
  }
  // Open from now on, so neither a failure of the image nor the deletion of its bases can take the copy away.
  file_ = writer.read_back().value();
}

Status Evacuation::verify_bases() const {
  if (!file_) return {};
  return file_->verify({.section = image::kDeviceSection, .only_inherited = true});
}

Status Evacuation::release() {
  return attempt([&] {
    for (const Part& part : parts_) {
      const driver::LoggedCalls logged("cuMemUnmap");
      for (Block* block : part.blocks) block->unmap();
    }
  });
}

Status Evacuation::discard() {
  return attempt([&] {
    list_parts();
    if (bytes_ != 0) await_all_idle();
    release().value();
  });
}

Status Evacuation::refill() {
  const Clock::time_point start = Clock::now();
  Status refilled = attempt([&] {
    const char* next = staged_ ? staged_->data() : nullptr;
    for (const Part& part : parts_) {
      part.map();
      part.convey(&Conveyor::upload, [&](Load load) {
        if (file_) {
          Status read = fault_point("direct.read");
          if (read) read = file_->read(image::kDeviceSection, load);
          unreadable_ = !read;
          return read.value();
        }
        copy_on_all_cores(start_of(load), std::exchange(next, next + size_of(load)), size_of(load), false);
      });
    }
  });
  if (refilled && bytes_ != 0) log_step("refilled", bytes_, start);
  // A clone that is still writing has the staged pages for itself.
  staged_.reset();
  file_.reset();
  return refilled;
}

Status Evacuation::restarted(const std::string& image, const image::Manifest& expected) {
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
  });
}

image::MemoryRange Evacuation::own_memory() const {
  if (!staged_) return {};
  return {reinterpret_cast<uintptr_t>(staged_->data()), staged_->size()};
}

std::vector<int> Evacuation::own_descriptors() const {
  return file_ ? file_->own_descriptors() : std::vector<int>();
}

}  // namespace hkc::cuda::direct
