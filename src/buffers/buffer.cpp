#include "src/buffers/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "src/base/file.h"
#include "src/cuda/api/dispatch.h"
#include "src/cuda/registry/context.h"
#include "src/host/stopped/common/mappings.h"
#include "src/jobs/gpu_fault.h"
#include "src/lossy/section.h"

namespace hkc::buffers {
namespace {

// A multiple of the image's chunks, and enough of them to keep many cores busy.
constexpr size_t kPieceBytes = 64 << 20;

// As the program would make it. The driver alone does not know of the work that hkc holds back.
CUresult call(driver::Call made) {
  const auto result = static_cast<CUresult>(cuda::dispatch(made));
  if (cuda::is_sticky(result))
    jobs::report_gpu_fault("the GPU has had a fault (" + driver::result_name(result) + ")");
  return result;
}

class Current {
 public:
  explicit Current(CUcontext context) {
    driver::check(call(HKC_CALL(cuCtxPushCurrent_v2)(context)), "can't enter its context");
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    call(HKC_CALL(cuCtxPopCurrent_v2)(&popped));
  }
};

void wait_for_gpu() { driver::check(call(HKC_CALL(cuCtxSynchronize)()), "the GPU's work has failed"); }

}  // namespace

void finish_current_work() {
  CUcontext context = nullptr;
  if (driver::attach() && HKC_CU(cuCtxGetCurrent)(&context) == CUDA_SUCCESS && context != nullptr)
    wait_for_gpu();
}

Buffer::Buffer(std::string name, const Span& span) : name_(std::move(name)), span_(span) {
  if (span_.size != 0 && !find_on_device()) check_on_host(PROT_READ);
}

Buffer::~Buffer() {
  if (retained_ != CU_DEVICE_INVALID) call(HKC_CALL(cuDevicePrimaryCtxRelease_v2)(retained_));
}

// Managed memory counts, since the host may not touch it while any kernel runs on some systems.
bool Buffer::find_on_device() {
  if (!driver::attach()) return false;
  unsigned type = 0;
  unsigned managed = 0;
  int gpu = 0;
  CUcontext owner = nullptr;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT};
  std::array<void*, attributes.size()> values{&type, &managed, &gpu, &owner};
  const auto is_device = [&](const void* address) {
    const CUresult result = call(HKC_CALL(cuPointerGetAttributes)(
        attributes.size(), attributes.data(), values.data(), reinterpret_cast<CUdeviceptr>(address)));
    if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_NO_DEVICE) return false;
    driver::check(result, fmt::format("can't tell where the buffer '{}' lies", name_));
    return type == CU_MEMORYTYPE_DEVICE || managed != 0;
  };
  const bool ends_there = is_device(static_cast<char*>(span_.start) + span_.size - 1);
  if (!is_device(span_.start)) return false;
  if (!ends_there) fail(error("the buffer '{}' goes past the end of its device memory", name_));
  // Memory from a pool or from cuMemMap belongs to no context.
  if (owner == nullptr) {
    driver::check(HKC_CU(cuDevicePrimaryCtxRetain)(&owner, gpu), "can't get the GPU's primary context");
    retained_ = gpu;
  }
  context_ = owner;
  return true;
}

void Buffer::check_writable() const {
  if (context_ == nullptr) check_on_host(PROT_WRITE);
}

// Device memory that has been freed looks like host memory to the driver.
void Buffer::check_on_host(int protection) const {
  const std::string maps = read_file("/proc/self/maps").value();
  const uint64_t end = reinterpret_cast<CUdeviceptr>(span_.start) + span_.size;
  uint64_t covered = reinterpret_cast<CUdeviceptr>(span_.start);
  for (std::string_view rest = maps; !rest.empty() && covered < end;) {
    const host::Mapping mapping = host::take_mapping(rest);
    if (mapping.start <= covered && covered < mapping.end() && (mapping.protection & protection) != 0)
      covered = mapping.end();
  }
  if (covered >= end) return;
  fail(error("the buffer '{}' is not all {} memory", name_, protection == PROT_READ ? "readable" : "writable")
           .advise("check its size, and call hkc_unprotect() before you free it"));
}

void Buffer::copy_out(size_t offset, size_t size, char* to) const {
  const char* from = static_cast<const char*>(span_.start) + offset;
  if (context_ == nullptr) return static_cast<void>(std::memcpy(to, from, size));
  driver::check(call(HKC_CALL(cuMemcpyDtoH_v2)(to, reinterpret_cast<CUdeviceptr>(from), size)),
                "can't copy it");
}

void Buffer::copy_in(size_t offset, size_t size, const char* from) const {
  char* to = static_cast<char*>(span_.start) + offset;
  if (context_ == nullptr) return static_cast<void>(std::memcpy(to, from, size));
  driver::check(call(HKC_CALL(cuMemcpyHtoD_v2)(reinterpret_cast<CUdeviceptr>(to), from, size)),
                "can't fill it");
}

template <class Copies>
void Buffer::while_at_rest(Copies copies) const {
  const Status done = attempt([&] {
    if (context_ == nullptr) return copies();
    const Current current(context_);
    wait_for_gpu();
    copies();
    // A copy from pageable memory may return before it has arrived.
    wait_for_gpu();
  });
  if (!done) fail(done.error().within(fmt::format("the buffer '{}'", name_)));
}

template <class Step>
void Buffer::in_pieces(std::vector<char>& staging, Step step) const {
  staging.resize(std::max(staging.size(), std::min(span_.size, kPieceBytes)));
  while_at_rest([&] {
    for (size_t offset = 0; offset < span_.size; offset += kPieceBytes)
      step(offset, std::min(kPieceBytes, span_.size - offset));
  });
}

void Buffer::save(image::Writer& writer, std::vector<char>& staging) const {
  if (span_.size == 0) return writer.add_blob(name_, "");
  if (span_.lossy) {
    return while_at_rest(
        [&] { lossy::save(writer, name_, *span_.lossy, std::bind_front(&Buffer::copy_out, this)); });
  }
  if (context_ == nullptr) return writer.add(name_, 0, span_.start, span_.size);
  in_pieces(staging, [&](size_t offset, size_t size) {
    copy_out(offset, size, staging.data());
    writer.add(name_, offset, staging.data(), size);
    if (!writer.flush()) writer.outcome().value();
  });
}

void Buffer::load(const image::Reader& reader, std::vector<char>& staging) const {
  const auto read = [&](size_t offset, size_t size, void* into) {
    const image::Target target{offset, size, into};
    reader.read(name_, {&target, 1}).value();
  };
  if (span_.size == 0) return;
  if (const std::optional<lossy::StoredArray> stored = lossy::find_array(reader, *reader.find(name_)))
    return while_at_rest(
        [&] { lossy::load(reader, name_, *stored, std::bind_front(&Buffer::copy_in, this)); });
  if (context_ == nullptr) return read(0, span_.size, span_.start);
  in_pieces(staging, [&](size_t offset, size_t size) {
    read(offset, size, staging.data());
    copy_in(offset, size, staging.data());
  });
}

}  // namespace hkc::buffers
