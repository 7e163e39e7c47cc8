// Writing a word of memory, or waiting for it, in stream order.
#include <atomic>
#include <span>
#include <type_traits>

#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/stream.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

// The host may write the word without telling anyone.
constexpr std::chrono::microseconds kPollInterval{500};
constexpr unsigned kComparisonMask = 3;

struct ValueOperation {
  CUstreamBatchMemOpType type;
  CUdeviceptr address;
  uint64_t value;
  unsigned flags;

  bool is_wait() const {
    return type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64;
  }
  bool is_wide() const {
    return type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
  }
};

// Returns whether the operation is done.
template <class Word>
bool apply(const ValueOperation& operation, std::byte* bytes) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(bytes));
  const auto value = static_cast<Word>(operation.value);
  if (!operation.is_wait()) {
    word = value;
    return true;
  }
  switch (operation.flags & kComparisonMask) {
    case CU_STREAM_WAIT_VALUE_GEQ: return static_cast<std::make_signed_t<Word>>(word - value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ: return word == value;
    case CU_STREAM_WAIT_VALUE_AND: return (word & value) != 0;
    default: return static_cast<Word>(~(word | value)) != 0;
  }
}

class ValueTask : public Task {
 public:
  explicit ValueTask(const ValueOperation& operation) : operation_(operation) {}

  Progress advance(Context& context) override {
    const std::optional<Region> region = context.find(operation_.address);
    if (!region)
      refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a stream's write or wait names memory that is not accessible");
    std::byte* bytes = region->bytes + (operation_.address - region->base);
    if (operation_.is_wide() ? apply<uint64_t>(operation_, bytes) : apply<uint32_t>(operation_, bytes)) {
      return Progress::kDone;
    }
    wake_device_at(Clock::now() + kPollInterval);
    return Progress::kBlocked;
  }

 private:
  ValueOperation operation_;
};

class ValueCommand : public Command {
 public:
  explicit ValueCommand(std::vector<ValueOperation> operations) : operations_(std::move(operations)) {
    for (const ValueOperation& operation : operations_) {
      const uint64_t size = operation.is_wide() ? 8 : 4;
      require(operation.address % size == 0 && is_allocated(operation.address, size));
      require(allocation_holding(operation.address).kind != MemoryKind::kManaged);
    }
  }

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_BATCH_MEM_OP; }
  void enqueue(Stream& stream) const override {
    for (const ValueOperation& operation : operations_)
      driver::enqueue(stream, std::make_unique<ValueTask>(operation));
  }

 private:
  std::vector<ValueOperation> operations_;
};

void submit_values(CUstream handle, std::vector<ValueOperation> operations) {
  const auto stream = stream_for_work(handle);
  submit(*stream, std::make_shared<ValueCommand>(std::move(operations)));
}

}  // namespace

SOFTGPU_STREAM_CALL(cuStreamWriteValue32_v2, _ptsz, 11070, CUstream stream, CUdeviceptr address,
                    cuuint32_t value, unsigned flags) {
  submit_values(stream, {{CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value, flags}});
}

SOFTGPU_STREAM_CALL(cuStreamWriteValue64_v2, _ptsz, 11070, CUstream stream, CUdeviceptr address,
                    cuuint64_t value, unsigned flags) {
  submit_values(stream, {{CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags}});
}

SOFTGPU_STREAM_CALL(cuStreamWaitValue32_v2, _ptsz, 11070, CUstream stream, CUdeviceptr address,
                    cuuint32_t value, unsigned flags) {
  submit_values(stream, {{CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value, flags}});
}

SOFTGPU_STREAM_CALL(cuStreamWaitValue64_v2, _ptsz, 11070, CUstream stream, CUdeviceptr address,
                    cuuint64_t value, unsigned flags) {
  submit_values(stream, {{CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags}});
}

SOFTGPU_STREAM_CALL(cuStreamBatchMemOp_v2, _ptsz, 11070, CUstream stream, unsigned count,
                    CUstreamBatchMemOpParams* batch, unsigned flags) {
  require(flags == 0);
  std::vector<ValueOperation> operations;
  for (const CUstreamBatchMemOpParams& item : std::span(&given(batch), count)) {
    if (item.operation == CU_STREAM_MEM_OP_BARRIER) continue;
    require(item.operation <= CU_STREAM_MEM_OP_WRITE_VALUE_64 &&
                item.operation != CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES,
            CUDA_ERROR_NOT_SUPPORTED);
    // Writes and waits have the same layout.
    operations.push_back(
        {item.operation, item.waitValue.address, item.waitValue.value64, item.waitValue.flags});
  }
  submit_values(stream, std::move(operations));
}

}  // namespace softgpu::driver
