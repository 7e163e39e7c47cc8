#include "softgpu/driver/work/stream.h"

#include "softgpu/driver/entry.h"

namespace softgpu::driver {
namespace {

std::shared_ptr<Stream> per_thread_stream(const std::shared_ptr<Context>& context) {
  std::shared_ptr<Stream>& stream = this_thread().streams[context->id];
  if (!stream) stream = make_stream(context);
  return stream;
}

void add_implicit_dependencies(const Stream& stream, Markers& markers) {
  if (!stream.blocking) return;
  for (const auto& other : busy_queues()) {
    if (other.get() == &stream || other->context != stream.context || !other->blocking) continue;
    if (stream.is_legacy() || other == stream.context->legacy_stream) markers.push_back(other->tail());
  }
}

}  // namespace

std::shared_ptr<Stream> make_stream(const std::shared_ptr<Context>& context) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  stream->id = new_id();
  return stream;
}

std::shared_ptr<Stream> stream_at(CUstream handle) {
  if (handle == nullptr) handle = Call::per_thread() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY) return current_context()->legacy_stream;
  if (handle == CU_STREAM_PER_THREAD) return per_thread_stream(current_context());
  auto stream = lookup<Stream>(handle);
  stream->context->check();
  return stream;
}

void enqueue(Stream& stream, std::unique_ptr<Task> task, Markers after) {
  add_implicit_dependencies(stream, after);
  push(stream, std::move(task), std::move(after));
}

Markers pending_work(Stream& stream) {
  Markers work = {stream.tail()};
  if (stream.is_legacy()) add_implicit_dependencies(stream, work);
  return work;
}

Markers pending_work(const Context& context) {
  Markers work;
  for (const auto& queue : busy_queues()) {
    if (queue->context.get() == &context) work.push_back(queue->tail());
  }
  return work;
}

void synchronize(Context& context, const Markers& work) {
  wait_until([&] { return reached(work); });
  context.flush_printed();
  context.check();
}

void synchronize(Stream& stream) { synchronize(*stream.context, pending_work(stream)); }
void synchronize(Context& context) { synchronize(context, pending_work(context)); }

}  // namespace softgpu::driver
