// Events, and the commands that record them and wait for them.
#pragma once

#include <memory>
#include <vector>

#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

struct Event : Object {
  unsigned flags = 0;
  std::shared_ptr<void> exported;

  // Its latest record is either in a queue...
  Markers work;
  std::shared_ptr<Clock::time_point> time;
  // ...or in a capture.
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captured_nodes;
};

class RecordCommand : public Command {
 public:
  explicit RecordCommand(CUevent handle) : event_(lookup<Event>(handle)) {}

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_EVENT_RECORD; }
  void enqueue(Stream& stream) const override;
  const std::shared_ptr<Event>& event() const { return event_; }

 private:
  std::shared_ptr<Event> event_;
};

class WaitCommand : public Command {
 public:
  explicit WaitCommand(CUevent handle) : event_(lookup<Event>(handle)) {}

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_WAIT_EVENT; }
  void enqueue(Stream& stream) const override;
  const std::shared_ptr<Event>& event() const { return event_; }

 private:
  std::shared_ptr<Event> event_;
};

}  // namespace softgpu::driver
