#include "softgpu/driver/memory/transfer.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "softgpu/common/copy_forms.h"
#include "softgpu/driver/memory/array.h"
#include "softgpu/driver/memory/memory.h"
#include "src/base/format.h"

namespace softgpu::driver {
namespace {

constexpr uint64_t kSliceBytes = 1 << 20;
constexpr size_t kSlicePieces = 4096;

uint64_t span_of(const Rows& rows, const Transfer& shape) {
  return (shape.depth - 1) * rows.plane_pitch + (shape.height - 1) * rows.pitch + shape.width;
}

Place place_of(const Rows& rows, const Transfer& shape) {
  const Allocation* allocation = find_allocation(rows.address);
  if (allocation == nullptr) return Place::kPageable;
  require(is_allocated(rows.address, span_of(rows, shape)));
  return allocation->is_pinned() ? Place::kPinned : Place::kDevice;
}

Rows resolve(CopyEnd end, const Transfer& shape) {
  if (end.type == CU_MEMORYTYPE_ARRAY) {
    const Texture texels = lookup<Array>(reinterpret_cast<void*>(end.address))->texels;
    require(end.x + shape.width <= texels.pitch && end.y + shape.height <= texels.height);
    end.address = texels.address;
    end.pitch = texels.pitch;
    end.height = texels.height;
  }
  require(end.address != 0 && end.type >= CU_MEMORYTYPE_HOST && end.type <= CU_MEMORYTYPE_UNIFIED);
  require(shape.height * shape.depth == 1 || end.pitch >= shape.width);
  require(shape.depth == 1 || end.height >= shape.height);
  Rows rows{end.address + (end.z * end.height + end.y) * end.pitch + end.x, end.pitch,
            end.pitch * end.height};
  rows.place = place_of(rows, shape);
  require(rows.place != Place::kPageable || end.type == CU_MEMORYTYPE_HOST ||
          end.type == CU_MEMORYTYPE_UNIFIED);
  require(end.type != CU_MEMORYTYPE_HOST || rows.place != Place::kDevice ||
          !find_allocation(rows.address)->storage);
  return rows;
}

// The host bytes from position `at` of the transfer to the end of its row or allocation.
std::span<std::byte> reach(const Rows& rows, const Transfer& shape, uint64_t at) {
  const uint64_t row = at / shape.width;
  const uint64_t column = at % shape.width;
  const uint64_t address =
      rows.address + row / shape.height * rows.plane_pitch + row % shape.height * rows.pitch + column;
  if (rows.place == Place::kPageable) return {reinterpret_cast<std::byte*>(address), shape.width - column};

  const Allocation* allocation = find_allocation(address);
  const auto grants = [](const auto& entry) { return entry.second != CU_MEM_ACCESS_FLAGS_PROT_NONE; };
  if (allocation == nullptr || !allocation->live ||
      (allocation->kind == MemoryKind::kMapped && std::ranges::none_of(allocation->access, grants))) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS,
           fmt::format("a copy or memset ran while {:#x} was not accessible", address));
  }
  return {allocation->bytes() + (address - allocation->base),
          std::min(shape.width - column, allocation->end() - address)};
}

void fill(std::span<std::byte> bytes, uint32_t pattern) {
  const size_t whole = bytes.size() / sizeof pattern * sizeof pattern;
  if (pattern == (pattern & 0xff) * 0x01010101) {
    std::memset(bytes.data(), static_cast<int>(pattern & 0xff), whole);
  } else {
    for (size_t at = 0; at < whole; at += sizeof pattern) std::memcpy(&bytes[at], &pattern, sizeof pattern);
  }
  std::memcpy(bytes.data() + whole, &pattern, bytes.size() - whole);
}

class TransferTask : public Task {
 public:
  explicit TransferTask(Transfer transfer) : transfer_(std::move(transfer)) {}

  Progress advance(Context& context) override {
    const uint64_t end = std::min(done_ + kSliceBytes, transfer_.bytes());
    if (!link_has_carried(*context.device, end)) return Progress::kBlocked;
    const std::vector<Piece> pieces = take_pieces(end);
    const Unlocked unlocked;
    for (const Piece& piece : pieces) {
      if (transfer_.pattern) {
        fill(piece.to, *transfer_.pattern);
      } else {
        std::memmove(piece.to.data(), piece.from, piece.to.size());
      }
    }
    return done_ == transfer_.bytes() ? Progress::kDone : Progress::kRunning;
  }

 private:
  struct Piece {
    std::span<std::byte> to;
    const std::byte* from;
  };

  // A copy between host and device books the link in its direction, and its bytes arrive at that pace.
  bool link_has_carried(Device& device, uint64_t bytes) {
    const bool upload = transfer_.to.place == Place::kDevice;
    if (transfer_.pattern || upload == (transfer_.from.place == Place::kDevice)) return true;
    if (!start_) {
      Clock::time_point& link_ends = upload ? device.upload_ends : device.download_ends;
      start_ = std::max(link_ends, Clock::now());
      link_ends = *start_ + link_time(transfer_.bytes());
    }
    const Clock::time_point arrival = *start_ + link_time(bytes);
    if (Clock::now() >= arrival) return true;
    wake_device_at(arrival);
    return false;
  }

  std::vector<Piece> take_pieces(uint64_t end) {
    std::vector<Piece> pieces;
    while (done_ < end && pieces.size() < kSlicePieces) {
      const std::span<std::byte> to = reach(transfer_.to, transfer_, done_);
      const std::span<std::byte> from = transfer_.pattern ? to : reach(transfer_.from, transfer_, done_);
      const size_t size = std::min({to.size(), from.size(), end - done_});
      pieces.push_back({to.first(size), from.data()});
      done_ += size;
    }
    return pieces;
  }

  const Transfer transfer_;
  uint64_t done_ = 0;
  std::optional<Clock::time_point> start_;
};

}  // namespace

CopyCommand::CopyCommand(const CUDA_MEMCPY3D& what)
    : parameters(what), transfer{.width = what.WidthInBytes, .height = what.Height, .depth = what.Depth} {
  if (transfer.bytes() == 0) return;
  transfer.from = resolve(source_of(what), transfer);
  transfer.to = resolve(target_of(what), transfer);
}

void CopyCommand::enqueue(Stream& stream) const {
  driver::enqueue(stream, std::make_unique<TransferTask>(transfer));
}

void CopyCommand::stage() {
  transfer.staged = std::make_shared<std::vector<std::byte>>(transfer.bytes());
  std::byte* buffer = transfer.staged->data();
  for (uint64_t at = 0; at < transfer.bytes(); at += transfer.width) {
    std::ranges::copy(reach(transfer.from, transfer, at), buffer + at);
  }
  transfer.from = {reinterpret_cast<uint64_t>(buffer), transfer.width, transfer.width * transfer.height,
                   Place::kPageable};
}

FillCommand::FillCommand(const CUDA_MEMSET_NODE_PARAMS& what)
    : parameters(what),
      transfer{.to = {what.dst, what.pitch}, .width = what.width * what.elementSize, .height = what.height} {
  const unsigned size = what.elementSize;
  require(size == 1 || size == 2 || size == 4);
  transfer.pattern = size == 4   ? what.value
                     : size == 2 ? (what.value & 0xffff) * 0x00010001
                                 : (what.value & 0xff) * 0x01010101;
  if (transfer.bytes() == 0) return;
  require(what.dst % size == 0 &&
          (what.height == 1 || (what.pitch >= transfer.width && what.pitch % size == 0)));
  transfer.to.place = place_of(transfer.to, transfer);
  require(transfer.to.place != Place::kPageable);
}

void FillCommand::enqueue(Stream& stream) const {
  driver::enqueue(stream, std::make_unique<TransferTask>(transfer));
}

}  // namespace softgpu::driver
