#include "src/cuda/registry/registry.h"

#include <algorithm>

namespace hkc::cuda {
namespace {

struct RememberedContext {
  Context* context;
  uint64_t epoch;
};
[[gnu::tls_model("initial-exec")]] thread_local RememberedContext remembered{nullptr, 0};

bool is_default(const Stream& stream) {
  return stream.type() == Stream::Type::legacy || stream.type() == Stream::Type::per_thread;
}

}  // namespace

Context* Registry::context(CUcontext handle) const {
  const auto found = std::ranges::find(contexts_, handle, &Context::handle);
  return found != contexts_.end() ? found->get() : nullptr;
}

Context& Registry::add_context(CUcontext handle, CUdevice gpu, const GpuLimits& limits) {
  Context& context = *contexts_.emplace_back(std::make_unique<Context>(handle, gpu, limits, order_));
  defaults_[{handle, 0}] = std::make_unique<Stream>(context, Stream::Type::legacy, CU_STREAM_LEGACY);
  return context;
}

void Registry::remove(Context& context) {
  std::vector<Stream*> members;
  const auto collect = [&](const auto& table) {
    for (const auto& [key, stream] : table) {
      if (&stream->context() == &context) members.push_back(stream.get());
    }
  };
  collect(created_);
  collect(defaults_);

  const auto entry = std::ranges::find(contexts_, &context, &std::unique_ptr<Context>::get);
  std::unique_ptr<Context> removed = std::move(*entry);
  contexts_.erase(entry);
  ++contexts_epoch_;

  std::vector<std::unique_ptr<Stream>> streams;
  for (Stream* stream : members) {
    // Anything left is from a thread that raced the context's end. One that waits takes its own place out.
    while (!stream->held().empty() && !stream->held().front().is_placeholder()) stream->release_first_held();
    streams.push_back(take_out(*stream));
  }
  if (std::ranges::any_of(streams, &Stream::is_in_use))
    abandoned_.emplace_back(std::move(removed), std::move(streams));
}

Context* Registry::remembered_current_context() const {
  return remembered.epoch == contexts_epoch_ ? remembered.context : nullptr;
}

void Registry::remember_current_context(Context& context) const { remembered = {&context, contexts_epoch_}; }

void Registry::current_context_changed() { remembered.epoch = 0; }

Stream* Registry::stream(CUstream handle) const {
  const auto found = created_.find(handle);
  return found != created_.end() ? found->second.get() : nullptr;
}

Stream& Registry::add_stream(Context& context, Stream::Type type, CUstream handle) {
  return *created_.emplace(handle, std::make_unique<Stream>(context, type, handle)).first->second;
}

Stream& Registry::per_thread_stream(Context& context) {
  const std::pair key(context.handle(), this_thread_number());
  auto own = defaults_.find(key);
  if (own == defaults_.end()) {
    own = defaults_
              .emplace(key, std::make_unique<Stream>(context, Stream::Type::per_thread, CU_STREAM_PER_THREAD))
              .first;
  }
  destroyed_.erase(own->second.get());  // Exit handlers run after the main thread's destructors.
  return *own->second;
}

void Registry::remove(Stream& stream) { take_out(stream); }

std::unique_ptr<Stream> Registry::take_out(Stream& stream) {
  end_capture(stream);
  destroyed_.erase(&stream);
  if (is_default(stream))
    return std::move(defaults_.extract({stream.context().handle(), stream.owner()}).mapped());
  return std::move(created_.extract(stream.handle()).mapped());
}

void Registry::remove_own_per_thread_streams_later() {
  for (const auto& context : contexts_) {
    const auto own = defaults_.find({context->handle(), this_thread_number()});
    if (own != defaults_.end()) remove_later(*own->second);
  }
}

std::vector<CUstream> Registry::remove_destroyed() {
  std::vector<CUstream> handles;
  for (auto next = destroyed_.begin(); next != destroyed_.end();) {
    Stream& stream = **next++;
    if (stream.context().is_closing() || !stream.can_be_forgotten()) continue;
    if (CUstream handle = is_default(stream) ? stream.stand_in() : stream.handle()) handles.push_back(handle);
    remove(stream);
  }
  return handles;
}

bool Registry::begin_capture(Stream& stream) {
  stream.context().set_capturing(true);
  return captures_.insert(&stream).second;
}

void Registry::end_capture(Stream& stream) {
  if (captures_.erase(&stream) == 0 || has_captures()) return;
  for (const auto& context : contexts_) context->set_capturing(false);
}

}  // namespace hkc::cuda
