// The messages between a job script, its steps and the hub; src/jobs/steps/protocol.h says what they hold.
// Programs in old images send them to today's hub, so new kinds go at the end.
#pragma once

#include <cstdint>
#include <string_view>

namespace hkc::group {

enum class FrameKind : uint32_t {
  // Between the hub and those who vote.
  hello,
  terms,
  vote,
  record,
  // Between the hub and hkc-step.
  request,
  declined,
  started,
  input,
  input_taken,
  // Between the hub and either hkc-step or hkc-task.
  out,
  err,
  backlog,
  signal,
  ended,
  // Between the hub and hkc-task.
  greeting,
  introduction,
  go,  // Also from a script without steps, once others may start.
  log,
  summons,
  busy,
  unable,
  voter_gone,
  exiting,
  clear,
};

struct FrameHead {
  FrameKind kind = FrameKind::hello;
  uint32_t size = 0;
};

// These two block, and are safe while threads are stopped. False means that the connection has ended.
bool send_frame(int socket, FrameKind kind, std::string_view bytes) noexcept;
bool receive_exactly(int socket, void* to, size_t size) noexcept;

}  // namespace hkc::group
