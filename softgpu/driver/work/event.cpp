#include "softgpu/driver/work/event.h"

namespace softgpu::driver {

void RecordCommand::enqueue(Stream& stream) const {
  const auto time = std::make_shared<Clock::time_point>();
  driver::enqueue(stream, action([time] { *time = Clock::now(); }));
  event_->work = {stream.tail()};
  event_->time = time;
  event_->capture.reset();
}

void WaitCommand::enqueue(Stream& stream) const { driver::enqueue(stream, action(nullptr), event_->work); }

}  // namespace softgpu::driver
