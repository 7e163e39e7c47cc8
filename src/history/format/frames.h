// How records lie in a log. Nothing here allocates or throws.
//
// A frame is a FrameHeader, an encoded Record, its data, and a FrameEnd. A frame that fails its check ends
// the log. The FrameEnd lets a writer join a long log by reading only its last bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "src/history/format/records.h"

namespace hkc::history {

struct FrameHeader {
  uint32_t record_bytes = 0;
  uint32_t data_bytes = 0;
  uint64_t check = 0;  // Of both sizes, the record and the data.
};

enum class LogState : uint32_t {
  open,
  sealed,
  given_up,  // Changes have been lost, so there is no use in adding more.
};

// The log as it stands after a frame.
struct FrameEnd {
  uint64_t kept_bytes = 0;  // What the epoch has in kept/.
  LogState state = LogState::open;
  uint32_t check = 0;

  uint32_t checksum() const;
};

struct Frame {
  std::string_view record;  // For decode<Record>().
  std::string_view data;
  uint64_t next = 0;  // The offset of the frame that follows.
};

// The frame at `offset` of a log's bytes, unless the log ends there.
std::optional<Frame> frame_at(std::string_view log, uint64_t offset);

uint64_t frame_check(std::string_view record, std::string_view data);

// The same bytes as encode() gives for a Record, in `room`. Empty if they don't fit.
std::string_view encode_record(const RecordView& record, std::span<char> room);
// The result points into `bytes`. Unlike decode(), it ignores members that this release doesn't know.
std::optional<RecordView> view_record(std::string_view bytes);

}  // namespace hkc::history
