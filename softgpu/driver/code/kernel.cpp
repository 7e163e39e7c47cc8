#include "softgpu/driver/code/kernel.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "softgpu/driver/code/flip.h"
#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/meter.h"
#include "softgpu/engine/launch.h"

namespace softgpu::driver {
namespace {

constexpr uint64_t kSliceInstructions = 1 << 15;

CUresult fault_for(Trap::Kind kind) {
  switch (kind) {
    case Trap::Kind::kIllegalAddress: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case Trap::Kind::kMisalignedAddress: return CUDA_ERROR_MISALIGNED_ADDRESS;
    case Trap::Kind::kDivergence:
    case Trap::Kind::kUnsupported:
    case Trap::Kind::kIllegalInstruction: return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    case Trap::Kind::kStackOverflow: return CUDA_ERROR_HARDWARE_STACK_ERROR;
    case Trap::Kind::kAssert: return CUDA_ERROR_ASSERT;
    default: return CUDA_ERROR_LAUNCH_FAILED;
  }
}

// The buffer of arguments that `extra` describes.
std::span<const std::byte> packed_arguments(void** extra) {
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
      size = given(static_cast<const size_t*>(extra[1]));
    }
  }
  require(buffer != nullptr || size == 0);
  return {buffer, size};
}

// A launch holds the share of the device that its resident CTAs need. A place that is freed goes to the
// launch's own next CTA, and if it has none, to a CTA of any other launch.
class KernelTask : public Task {
 public:
  KernelTask(std::shared_ptr<Module> code, const Kernel& kernel, LaunchConfig config, uint64_t capacity)
      : code_(std::move(code)),
        kernel_(kernel),
        threads_(config.block.volume()),
        most_resident_(config.resident_ctas),
        cta_share_(Device::kWholeDevice / capacity),
        config_(std::move(config)) {}

  ~KernelTask() override {
    totals().resident_threads -= resident_threads(counted_);
    if (device_ != nullptr) hold_places(0);
    if (workspace_ != 0) remove_allocation(workspace_);
  }

  bool is_kernel() const override { return true; }

  Progress advance(Context& context) override {
    if (take_fault()) refuse(CUDA_ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error");
    const uint64_t budget = instruction_allowance(instructions_until_flip(kSliceInstructions));
    if (budget == 0 || (!launch_ && !start(context))) return Progress::kBlocked;
    hold_places(room_on(*device_));
    launch_->set_room(places_);
    {
      const Unlocked unlocked;
      launch_->step(budget);
    }
    count();
    flip_if_due(*launch_, *device_);
    hold_places(counted_.ctas_started - counted_.ctas_finished);
    if (launch_->state() == Launch::State::kTrapped)
      refuse(fault_for(launch_->trap().kind), launch_->trap().message());
    return launch_->state() == Launch::State::kFinished ? Progress::kDone : Progress::kRunning;
  }

 private:
  // How many of its CTAs could be resident now.
  uint64_t room_on(const Device& device) const {
    return std::min(most_resident_, places_ + (Device::kWholeDevice - device.used_share) / cta_share_);
  }

  void hold_places(uint64_t places) {
    device_->used_share += places * cta_share_ - places_ * cta_share_;
    places_ = places;
  }

  bool start(Context& context) {
    if (room_on(*context.device) < (config_.cooperative ? most_resident_ : 1)) return false;
    device_ = context.device;
    if (config_.cooperative) {
      const Allocation& workspace = allocate_on_device(context, kGridWorkspaceBytes);
      std::memset(workspace.bytes(), 0, workspace.size);
      config_.grid_workspace = workspace_ = workspace.base;
    }
    config_.clock = totals().instructions;
    launch_ = Launch::create(kernel_, std::move(config_)).value();
    return true;
  }

  uint64_t resident_threads(const Counters& counters) const {
    return (counters.ctas_started - counters.ctas_finished) * threads_;
  }

  void count() {
    const Counters& now = launch_->counters();
    count_work(kernel_.name, {.threads = (now.ctas_started - counted_.ctas_started) * threads_,
                              .instructions = now.instructions - counted_.instructions,
                              .loads = now.global_loads - counted_.global_loads,
                              .barriers = now.barriers - counted_.barriers});
    totals().resident_threads += resident_threads(now) - resident_threads(counted_);
    counted_ = now;
  }

  const std::shared_ptr<Module> code_;
  const Kernel& kernel_;
  const uint64_t threads_;
  const uint64_t most_resident_;
  const uint64_t cta_share_;
  LaunchConfig config_;
  std::unique_ptr<Launch> launch_;
  Counters counted_;
  Device* device_ = nullptr;
  uint64_t places_ = 0;
  uint64_t workspace_ = 0;
};

}  // namespace

KernelCommand::KernelCommand(const CUDA_KERNEL_NODE_PARAMS& what, const std::shared_ptr<Context>& context,
                             bool cooperative)
    : parameters_(what),
      function_(function_or_kernel(what.func != nullptr ? what.func : reinterpret_cast<CUfunction>(what.kern),
                                   context)),
      cooperative_(cooperative) {
  check_shape();
  capacity_ = kMultiprocessors * function_->occupancy(block().volume(), what.sharedMemBytes);
  require(capacity_ > 0, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  require(!cooperative || grid().volume() <= capacity_, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  copy_arguments(what.kernelParams, what.extra);
  parameters_.func = handle_of(function_);
  parameters_.kernelParams = argument_pointers_.data();
  parameters_.extra = nullptr;
}

void KernelCommand::check_shape() const {
  const auto fits = [&](uint32_t size, CUdevice_attribute limit) {
    return size > 0 && size <= static_cast<uint32_t>(device_attribute(*function_->context->device, limit));
  };
  require(fits(grid().x, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) &&
          fits(grid().y, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y) &&
          fits(grid().z, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z));
  require(fits(block().x, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X) &&
          fits(block().y, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y) &&
          fits(block().z, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z));
  const Kernel& kernel = *function_->kernel;
  require(block().volume() <= std::min<uint64_t>(kThreadsPerBlock, kernel.max_threads));
  require(kernel.required_block.value_or(block()) == block());
  require(int64_t{parameters_.sharedMemBytes} <=
          function_->attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
}

void KernelCommand::copy_arguments(void** pointers, void** extra) {
  const Kernel& kernel = *function_->kernel;
  require(pointers == nullptr || extra == nullptr);
  arguments_.resize(kernel.parameter_bytes);
  const std::span<const std::byte> packed =
      extra != nullptr ? packed_arguments(extra) : std::span<const std::byte>();
  for (const Parameter& parameter : kernel.parameters) {
    const size_t index = argument_pointers_.size();
    const uint64_t packed_at = function_->parameters().at(index).offset;
    require(pointers != nullptr || packed_at + parameter.size <= packed.size());
    const void* value = pointers != nullptr ? pointers[index] : packed.data() + packed_at;
    require(value);
    argument_pointers_.push_back(std::memcpy(arguments_.data() + parameter.offset, value, parameter.size));
  }
}

void KernelCommand::enqueue(Stream& stream) const {
  require(function_->module, CUDA_ERROR_INVALID_HANDLE);
  if (function_->context != stream.context) {
    refuse(CUDA_ERROR_NOT_SUPPORTED, "a graph's kernels must belong to the context that it is launched in");
  }
  const uint64_t number = ++totals().launches;
  const uint64_t seed = mix(controls().seed, number);
  const uint64_t choices = controls().most_resident - controls().fewest_resident + 1;
  const uint64_t resident = cooperative_ ? capacity_ : controls().fewest_resident + mix(seed, 0) % choices;
  LaunchConfig config{.grid = grid(),
                      .block = block(),
                      .dynamic_shared_bytes = parameters_.sharedMemBytes,
                      .parameters = arguments_,
                      .seed = seed,
                      .resident_ctas = static_cast<uint32_t>(std::min(resident, grid().volume())),
                      .shuffles_ctas = controls().shuffles_ctas,
                      .cooperative = cooperative_,
                      .multiprocessors = kMultiprocessors,
                      .grid_id = number};
  driver::enqueue(stream, std::make_unique<KernelTask>(function_->module->code, *function_->kernel,
                                                       std::move(config), capacity_));
}

}  // namespace softgpu::driver
