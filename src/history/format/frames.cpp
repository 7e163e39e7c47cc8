#include "src/history/format/frames.h"

#include <concepts>
#include <cstddef>
#include <cstring>

#include "src/base/hash.h"

namespace hkc::history {
namespace {

// These two follow the compact layout of src/base/codec.h.
class FixedEncoder {
 public:
  explicit FixedEncoder(std::span<char> room) : room_(room) {}

  void operator()(const auto&... members) { (put(members), ...); }
  // It may be more than there was room for.
  size_t size() const { return size_; }

 private:
  void put_byte(uint64_t byte) {
    if (size_ < room_.size()) room_[size_] = static_cast<char>(byte);
    ++size_;
  }
  void put(std::integral auto value) {
    auto number = static_cast<uint64_t>(value);
    for (; number >= 0x80; number >>= 7) put_byte(number | 0x80);
    put_byte(number);
  }
  void put(Action action) { put(static_cast<uint8_t>(action)); }
  void put(std::string_view text) {
    put(text.size());
    if (size_ + text.size() <= room_.size()) text.copy(room_.data() + size_, text.size());
    size_ += text.size();
  }
  void put(FileState state) {
    FixedEncoder measure({});
    state.fields(measure);
    put(measure.size());
    state.fields(*this);
  }

  std::span<char> room_;
  size_t size_ = 0;
};

class ViewDecoder {
 public:
  explicit ViewDecoder(std::string_view bytes) : rest_(bytes) {}

  void operator()(auto&... members) { ((rest_.empty() ? void() : get(members)), ...); }
  bool failed() const { return failed_; }

 private:
  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    failed_ = true;
    return 0;
  }
  template <class Number>
  void get(Number& member) {
    member = static_cast<Number>(number());
  }
  void get(std::string_view& text) {
    const uint64_t size = number();
    failed_ |= size > rest_.size();
    text = rest_.substr(0, size);
    rest_.remove_prefix(text.size());
  }
  void get(FileState& state) {
    std::string_view bytes;
    get(bytes);
    ViewDecoder inner(bytes);
    state.fields(inner);
    failed_ |= inner.failed();
  }

  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace

uint32_t FrameEnd::checksum() const { return hash_bytes(this, offsetof(FrameEnd, check)).low; }

uint64_t frame_check(std::string_view record, std::string_view data) {
  const uint64_t sizes = record.size() << 32 | data.size();
  return hash_bytes(data.data(), data.size(), hash_bytes(record.data(), record.size(), sizes).low).low;
}

std::optional<Frame> frame_at(std::string_view log, uint64_t offset) {
  FrameHeader header;
  FrameEnd end;
  if (offset > log.size() || log.size() - offset < sizeof header) return std::nullopt;
  std::memcpy(&header, log.data() + offset, sizeof header);
  const uint64_t record_at = offset + sizeof header;
  const uint64_t data_at = record_at + header.record_bytes;
  const uint64_t end_at = data_at + header.data_bytes;
  if (end_at + sizeof end > log.size()) return std::nullopt;
  std::memcpy(&end, log.data() + end_at, sizeof end);
  const Frame frame{log.substr(record_at, header.record_bytes), log.substr(data_at, header.data_bytes),
                    end_at + sizeof end};
  if (header.check != frame_check(frame.record, frame.data) || end.check != end.checksum())
    return std::nullopt;
  return frame;
}

std::string_view encode_record(const RecordView& record, std::span<char> room) {
  FixedEncoder encoder(room);
  RecordView(record).fields(encoder);
  return {room.data(), encoder.size() <= room.size() ? encoder.size() : 0};
}

std::optional<RecordView> view_record(std::string_view bytes) {
  RecordView record;
  ViewDecoder decoder(bytes);
  record.fields(decoder);
  if (decoder.failed()) return std::nullopt;
  return record;
}

}  // namespace hkc::history
