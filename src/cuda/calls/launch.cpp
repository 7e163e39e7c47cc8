// Launching a kernel: its run variant where that is possible and of use, and the original otherwise.
#include <algorithm>
#include <cstring>

#include "src/cuda/audit_notes.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/completion.h"
#include "src/cuda/prepare.h"
#include "src/cuda/submit.h"
#include "src/cuda/variants.h"
#include "src/cuda/waiting_work.h"

namespace hkc::cuda {
namespace {

using driver::Call;
using driver::Id;

// Records take five bytes of pinned memory for each CTA, which a launch that looks short is not worth.
constexpr uint64_t kMostCtasIfShort = 1 << 20;
constexpr uint64_t kMostCtasIfLong = 1 << 26;
static_assert(kMostCtasIfLong <= ptx::abi::kMaxCtas);

struct Request {
  CUfunction function = nullptr;
  Shape shape;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  bool plain = false;  // Neither cooperative nor with attributes.
};

Request decode(const Call& call) {
  if (call.has(arg::config)) {
    const CUlaunchConfig& c = *call[arg::config];
    const bool plain = c.numAttrs == 0 || (c.attrs != nullptr &&
                                           std::all_of(c.attrs, c.attrs + c.numAttrs, [](const auto& each) {
                                             return each.id == CU_LAUNCH_ATTRIBUTE_IGNORE;
                                           }));
    return {call[arg::function],
            {{c.gridDimX, c.gridDimY, c.gridDimZ}, {c.blockDimX, c.blockDimY, c.blockDimZ}, c.sharedMemBytes},
            c.hStream,
            call[arg::parameters],
            call[arg::extra],
            plain};
  }
  return {call[arg::function],
          {{call[arg::grid_x], call[arg::grid_y], call[arg::grid_z]},
           {call[arg::block_x], call[arg::block_y], call[arg::block_z]},
           call[arg::shared_bytes]},
          call[arg::stream],
          call[arg::parameters],
          call.get_or(arg::extra, nullptr),
          call.is(Id::k_cuLaunchKernel)};
}

Call as_plain_launch(const Request& request, const Stream& stream) {
  const auto& [grid, block, shared_bytes] = request.shape;
  return HKC_CALL(cuLaunchKernel)(request.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                  shared_bytes, stream.handle, request.parameters, request.extra);
}

uint32_t end_of(const std::vector<ptx::Parameter>& parameters) {
  return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
}

bool copy_extra(void** extra, uint32_t bytes, std::byte* block) {
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const size_t*>(extra[1]);
    } else {
      return false;
    }
  }
  if (buffer == nullptr || size == nullptr || *size < bytes) return false;
  std::memcpy(block, buffer, bytes);
  return true;
}

// False if they are not as the driver wants them, which it is then left to say.
bool copy_arguments(const Request& request, const std::vector<ptx::Parameter>& parameters, std::byte* block) {
  if (request.parameters != nullptr && request.extra != nullptr) return false;
  if (parameters.empty()) return true;
  if (request.extra != nullptr) return copy_extra(request.extra, end_of(parameters), block);
  if (request.parameters == nullptr) return false;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const void* argument = request.parameters[i];
    if (argument == nullptr) return false;
    std::byte* to = block + parameters[i].offset;
    switch (parameters[i].size) {  // Known sizes need no call.
      case 4: std::memcpy(to, argument, 4); break;
      case 8: std::memcpy(to, argument, 8); break;
      default: std::memcpy(to, argument, parameters[i].size); break;
    }
  }
  return true;
}

std::unique_ptr<Launch> new_launch(const std::shared_ptr<Kernel>& kernel, const Request& request) {
  auto& spare = ledger().spare_launches;
  std::unique_ptr<Launch> launch = spare.empty() ? std::make_unique<Launch>() : std::move(spare.back());
  if (!spare.empty()) spare.pop_back();
  const ptx::Variants& layout = kernel->variants->layout;
  if (launch->kernel != kernel) launch->kernel = kernel;
  launch->shape = request.shape;
  launch->arguments.resize(layout.seq.offset + layout.seq.size);
  if (!copy_arguments(request, layout.plan.parameters, launch->arguments.data())) return nullptr;
  const bool leaves_records = kernel->variants->resume != nullptr;
  launch->follows_write =
      std::exchange(kernel->host_writes_seen, ledger().host_writes) != ledger().host_writes;
  judge_length(*launch);
  if (leaves_records && request.shape.ctas() > (launch->may_be_long ? kMostCtasIfLong : kMostCtasIfShort))
    return nullptr;
  return launch;
}

bool fits(const Context& context, Kernel& kernel, const Shape& shape) {
  if (shape == kernel.checked && shape.grid[0] != 0) return true;
  if (!kernel.limits.allow(shape)) return false;
  kernel.checked = shape;
  kernel.pool_bytes = pool_bytes_for(context, kernel, shape);
  return true;
}

// Every wait may change what the earlier steps found, so each starts them again.
bool place(Section& section, Stream& stream, std::unique_ptr<Launch> launch) {
  Ledger& state = ledger();
  Kernel& kernel = *launch->kernel;
  bool polled = false;
  while (may_rewrite(*stream.context)) {
    const Form form = form_for(stream, *launch, state.next_ticket);
    if (stream.launching) {
      section.pass_when([&] { return !stream.launching; });
    } else if (form != Form::original && !std::exchange(polled, true)) {
      poll_launches_ahead(section, stream);
      judge_length(*launch);
    } else if (form != Form::original && !is_reserved(stream, kernel, launch->shape)) {
      if (!can_have_pool(stream, kernel, launch->shape) || !outwait_waiting_work(section, *stream.context) ||
          !reserve(section, stream, kernel, launch->shape))
        return false;
    } else if (form != Form::not_yet) {
      launch->ticket = state.next_ticket++;
      const bool launched = submit(section, stream, launch, form) == CUDA_SUCCESS;
      if (!launched) section.pass();
      return launched;
    } else if (can_hold(stream)) {
      hold(section, stream, {.launch = std::move(launch)});
      return true;
    } else {
      take_turn(section, stream, Wait::as_driver_would);  // Its own queue is shorter.
      section.pass_when([&] { return can_hold(stream) || !may_rewrite(*stream.context); });
    }
  }
  return false;
}

// False if the launch has to be opaque work.
bool launch_known(Section& section, Stream& stream, const Module& module,
                  const std::shared_ptr<Kernel>& kernel, const Request& request) {
  Context& context = *stream.context;
  if (kernel->state == Kernel::State::unseen && request.plain) {
    heed_unknown_imports(section);
    section.pass();
  }
  if (!request.plain || !may_rewrite(context)) return false;
  prepare_all_if_eager(section, context);
  if (kernel->state != Kernel::State::prepared) prepare(section, context, module, *kernel);
  if (!kernel->variants) return false;
  refresh_limits(section, context, module, *kernel);
  if (!fits(context, *kernel, request.shape)) return false;
  std::unique_ptr<Launch> launch = new_launch(kernel, request);
  return launch && place(section, stream, std::move(launch));
}

bool keep_original(Section& section, Context& context, const Module& module, const Request& request,
                   Opaque& work) {
  Kernel& kernel = *work.kernel;
  refresh_limits(section, context, module, kernel);
  if (!kernel.limits.allow(request.shape)) return false;
  if (!kernel.parameters) {
    auto read = section.in_driver([original = kernel.original] { return read_parameters(original); });
    if (read) kernel.parameters = std::move(read).value();
    section.pass();
    if (!kernel.parameters) return false;
  }
  // The pointers, then what they point to.
  const size_t count = kernel.parameters->size();
  work.storage.resize(count + end_of(*kernel.parameters) / sizeof(uint64_t) + 1);
  auto* block = reinterpret_cast<std::byte*>(work.storage.data() + count);
  if (!copy_arguments(request, *kernel.parameters, block)) return false;
  for (size_t i = 0; i < count; ++i)
    work.storage[i] = reinterpret_cast<uint64_t>(block + (*kernel.parameters)[i].offset);
  work.call.set(arg::parameters, reinterpret_cast<void**>(work.storage.data()));
  work.call.set(arg::extra, nullptr);
  return true;
}

}  // namespace

CUresult calls::launch(Section& section, Call& call) {
  if (call.has(arg::config) && call[arg::config] == nullptr) return forward(section, call);
  const Request request = decode(call);
  // Its attributes may name events, whose uses must keep their order.
  if (!request.plain && !ledger().held_uses.empty()) settle(section, nullptr);
  Stream* stream = find_stream(section, request.stream, call.entry().per_thread);
  if (stream == nullptr) return forward(section, call);
  const Pin pin(*stream);
  Context& context = *stream->context;
  Function* function =
      current_context(section) == &context ? ledger().modules.function(request.function) : nullptr;
  std::shared_ptr<Module> module;
  std::shared_ptr<Kernel> kernel;
  if (function != nullptr && (function->context == nullptr || function->context == context.handle)) {
    if (std::exchange(function->last_context, context.handle) != context.handle) {
      function->last_kernel = function->module->kernel(context.handle, function->name);
    }
    module = function->module;
    kernel = function->last_kernel;
  }
  if (kernel && launch_known(section, *stream, *module, kernel, request)) return CUDA_SUCCESS;
  if (audit::active()) tell_audit_of_opaque(context, kernel.get());
  Opaque work{.call = request.plain ? as_plain_launch(request, *stream) : call,
              .ctas = std::clamp<uint64_t>(request.shape.ctas(), 1, UINT32_MAX),
              .kernel = std::move(kernel)};
  return submit_or_hold(section, *stream, work, [&](Opaque& held) {
    return request.plain && held.kernel && keep_original(section, context, *module, request, held);
  });
}

}  // namespace hkc::cuda
