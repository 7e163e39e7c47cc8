#include "src/cuda/api/audited.h"

#include "src/audit/steps.h"
#include "src/base/log.h"
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/launch_request.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/timing/timing_nodes.h"
#include "src/driver/gpus.h"

namespace hkc::cuda::api {
namespace {

// Under the DeviceLock.
struct AuditState {
  uint64_t streams = 0;
  uint64_t works = 0;
  uint64_t steps = 0;
  std::map<const void*, std::shared_ptr<timing::GraphEvents>> graphs;  // By their executable graph.
};

AuditState& audit_state() {
  static auto* const state = new AuditState;
  return *state;
}

uint64_t object_number(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

audit::StreamType audit_type_of(const Stream& stream) {
  switch (stream.type()) {
    case Stream::Type::legacy: return audit::StreamType::legacy;
    case Stream::Type::per_thread: return audit::StreamType::per_thread;
    case Stream::Type::blocking: return audit::StreamType::blocking;
    default: return audit::StreamType::non_blocking;
  }
}

class AuditedCall {
 public:
  AuditedCall(DeviceLock& lock, Call& call, Handler handle) : lock_(lock), call_(call), handle_(handle) {}

  CUresult make() {
    using audit::Awaited;
    using audit::Kind;
    const std::string_view name = call_.entry().name;
    switch (call_.entry().kind) {
      case driver::Kind::launch: return launch_kernel();
      case driver::Kind::copy: return ask(Kind::copy);
      case driver::Kind::fill: return ask(Kind::fill);
      case driver::Kind::enqueue: return ask(name.starts_with("cuMemcpy") ? Kind::copy : Kind::other);
      case driver::Kind::wait_for_host: return ask(call_.has(arg::callback) ? Kind::host : Kind::order);
      case driver::Kind::write_value:
      case driver::Kind::enqueue_wait: return ask(Kind::order);
      case driver::Kind::record_event: return ask(Kind::record, call_[arg::event]);
      case driver::Kind::wait_event: return ask(Kind::wait, call_[arg::event]);
      case driver::Kind::launch_graph:
        return call_.is(Id::k_cuGraphLaunch) ? ask(Kind::graph, call_[arg::object]) : pass_on();
      case driver::Kind::sync_stream:
      case driver::Kind::query_stream: return await(Awaited::stream, number_of(stream_of(lock_, call_)));
      case driver::Kind::sync_event:
      case driver::Kind::query_event: return await(Awaited::event, object_number(call_[arg::event]));
      case driver::Kind::sync_context: return await_context();
      case driver::Kind::free: return frees_and_waits() ? await_context() : pass_on();
      case driver::Kind::destroy_object: return destroy();
      case driver::Kind::instantiate_graph: return build_graph();
      case driver::Kind::change_object: return call_.has(arg::graph) ? build_graph() : pass_on();
      case driver::Kind::destroy_context:
      case driver::Kind::release_primary: return close_contexts();
      default: return pass_on();
    }
  }

 private:
  CUresult pass_on() { return handle_(lock_, call_); }

  template <class Body>
  auto in_driver(Body body) {
    auto result = lock_.in_driver([&] { return attempt(body); });
    lock_.pass_gate();
    return result;
  }

  void note_step(const std::string& line) {
    ++state_.steps;
    audit::note_lines(line);
  }

  // 0 for a null stream. A context goes by the number of its legacy stream.
  uint64_t number_of(Stream* stream) {
    if (stream == nullptr || stream->audit_number() != 0)
      return stream != nullptr ? stream->audit_number() : 0;
    const Pin pin(*stream);
    Context& context = stream->context();
    Stream& legacy = Stream::of(context.queues().legacy());
    if (stream != &legacy) number_of(&legacy);
    const Result<std::string> uuid = in_driver([&] {
      timing::start_clock(context.handle());
      return driver::gpu_uuid(context.gpu());
    });
    if (stream->audit_number() == 0) {
      stream->set_audit_number(++state_.streams);
      audit::note_lines(fmt::format("stream\t{}\t{}\t{}\t{}\n", stream->audit_number(), legacy.audit_number(),
                                    audit::kStreamWords[static_cast<size_t>(audit_type_of(*stream))],
                                    uuid ? *uuid : ""));
    }
    return stream->audit_number();
  }

  uint64_t number_of(Context* context) {
    return context != nullptr ? number_of(&Stream::of(context->queues().legacy())) : 0;
  }

  // Work that is captured runs only when its graph is launched.
  bool is_captured(const Stream& stream) {
    if (!lock_.registry().has_captures()) return false;
    return *in_driver([handle = stream.handle()] {
      CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
      return HKC_CU(cuStreamIsCapturing)(handle, &status) != CUDA_SUCCESS ||
             status != CU_STREAM_CAPTURE_STATUS_NONE;
    });
  }

  CUresult launch_kernel() {
    if (call_.has(arg::config) && call_[arg::config] == nullptr) return pass_on();
    const LaunchRequest request = LaunchRequest::of(call_);
    const FunctionName* function = lock_.modules().function(request.function);
    const std::string name = function != nullptr ? function->name : "";
    return ask_of(find_stream(lock_, request.stream, call_.entry().per_thread), audit::Kind::kernel, name,
                  nullptr);
  }

  CUresult ask(audit::Kind kind, const void* object = nullptr) {
    const std::string name = driver::entry_point(driver::plain_form(call_.id())).name;
    return ask_of(stream_of(lock_, call_), kind, name.substr(0, name.find('_')), object);
  }

  CUresult ask_of(Stream* stream, audit::Kind kind, const std::string& name, const void* object) {
    if (stream == nullptr) return pass_on();
    const Pin pin(*stream);
    const uint64_t stream_number = number_of(stream);
    if (is_captured(*stream)) return pass_on();
    const uint64_t work = ++state_.works;
    if (const auto timed = state_.graphs.find(object);
        kind == audit::Kind::graph && timed != state_.graphs.end())
      in_driver([&, graph = timed->second] { timing::expect_launch(graph, work); }).value();
    const CUresult result = [&] {
      const audit::WorkInHand in_hand(takes_time(kind) ? work : 0);
      return pass_on();
    }();
    if (result != CUDA_SUCCESS) {
      lock_.in_driver([&] { timing::cancel_launch(work); });
      return result;
    }
    // A wait for a captured event draws its stream into the capture.
    if (kind == audit::Kind::wait && is_captured(*stream)) return result;
    note_step(fmt::format("asked\t{}\t{}\t{}\t{}\t{}\t{}\n", work, this_thread_number(), stream_number,
                          word_for(kind), object_number(object), printable(name)));
    if (call_.entry().kind == driver::Kind::copy && copy_blocks(lock_, call_, stream->context())) {
      note_wait(state_.steps, audit::Awaited::stream, stream_number);
      lock_.in_driver([&] { timing::collect_finished(work); });
    }
    return result;
  }

  void note_wait(uint64_t since, audit::Awaited what, uint64_t which) {
    note_step(fmt::format("waited\t{}\t{}\t{}\t{}\n", this_thread_number(), since,
                          audit::kAwaitedWords[static_cast<size_t>(what)], which));
    lock_.pass_gate();
    lock_.in_driver(timing::collect);
  }

  CUresult await(audit::Awaited what, uint64_t which) {
    const uint64_t since = state_.steps;
    const CUresult result = pass_on();
    if (result == CUDA_SUCCESS) note_wait(since, what, which);
    return result;
  }

  bool frees_and_waits() const {
    return (call_.is(Id::k_cuMemFree_v2) || call_.is(Id::k_cuMemFreeHost)) && call_[arg::address] != 0;
  }

  CUresult await_context() {
    CUcontext named = call_.get_or(arg::context, nullptr);
    return await(audit::Awaited::context,
                 number_of(named != nullptr ? lock_.registry().context(named) : current_context(lock_)));
  }

  // The end of a context waits for its work.
  CUresult close_contexts() {
    const uint64_t since = state_.steps;
    std::map<CUcontext, uint64_t> before;
    for (const auto& context : lock_.registry().contexts())
      before[context->handle()] = Stream::of(context->queues().legacy()).audit_number();
    const CUresult result = pass_on();
    for (const auto& [handle, number] : before) {
      if (lock_.registry().context(handle) == nullptr) note_wait(since, audit::Awaited::context, number);
    }
    return result;
  }

  // Before the call, after which another thread may get the same handle.
  CUresult destroy() {
    forget(call_[arg::object]);
    return pass_on();
  }

  void forget(const void* object) {
    state_.graphs.erase(object);
    note_step(fmt::format("destroyed\t{}\n", object_number(object)));
  }

  // Instantiates a graph, or updates an executable one from it. If the driver refuses that with our nodes,
  // the app gets the answer for its own graph.
  CUresult build_graph() {
    Context* context = current_context(lock_);
    CUcontext handle = context != nullptr ? context->handle() : nullptr;
    number_of(context);
    timing::TimingNodes nodes;
    const bool is_new = call_.has(arg::found);
    const bool is_read = *in_driver([&] { return nodes.read(call_[arg::graph]); });
    bool is_timed = is_read && (is_new || state_.graphs.contains(call_[arg::object])) &&
                    *in_driver([&] { return nodes.add(handle); });
    if (is_timed) {
      is_timed = pass_on() == CUDA_SUCCESS;
      in_driver([&] { nodes.remove(); }).value();
    }
    if (const CUresult result = is_timed ? CUDA_SUCCESS : pass_on(); result != CUDA_SUCCESS) return result;
    const void* executable = is_new ? *call_[arg::found] : call_[arg::object];
    if (is_new || !is_read) forget(executable);
    if (is_read) audit::note_lines(fmt::format("graph\t{}\n{}", object_number(executable), nodes.lines()));
    if (is_timed) state_.graphs[executable] = nodes.events();
    return CUDA_SUCCESS;
  }

  DeviceLock& lock_;
  Call& call_;
  Handler handle_;
  AuditState& state_ = audit_state();
};

}  // namespace

CUresult handle_audited(DeviceLock& lock, Call& call, Handler handle) {
  return AuditedCall(lock, call, handle).make();
}

}  // namespace hkc::cuda::api
