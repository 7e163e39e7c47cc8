// Streams, and the commands that are given to them.
#pragma once

#include <memory>
#include <vector>

#include "softgpu/driver/work/scheduler.h"

namespace softgpu::driver {

struct Capture;
struct Node;

struct Stream : Queue {
  uint64_t id = 0;
  int priority = 0;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> capture_tail;  // What the next captured command depends on.

  bool is_legacy() const { return context->legacy_stream.get() == this; }
};

// Something for a stream to do. It holds all that it needs, so a graph can keep it and have it done many
// times.
class Command {
 public:
  virtual ~Command() = default;

  virtual CUgraphNodeType type() const = 0;
  virtual void enqueue(Stream& stream) const = 0;
};

using CommandPtr = std::shared_ptr<const Command>;

// A stream without a handle.
std::shared_ptr<Stream> make_stream(const std::shared_ptr<Context>& context);

// Understands the handles of default streams. Refuses unless the stream's context is fit for use.
std::shared_ptr<Stream> stream_at(CUstream handle);

// Adds the dependencies between the legacy stream and blocking ones.
void enqueue(Stream& stream, std::unique_ptr<Task> task, Markers after = {});

// What must be done before the stream, or the context, counts as idle.
Markers pending_work(Stream& stream);
Markers pending_work(const Context& context);

// These wait for work that has been given so far, and refuse if the context faults.
void synchronize(Context& context, const Markers& work);
void synchronize(Stream& stream);
void synchronize(Context& context);

}  // namespace softgpu::driver
