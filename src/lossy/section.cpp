#include "src/lossy/section.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "src/base/codec.h"
#include "src/lossy/coder.h"

namespace hkc::lossy {
namespace {

// A buffer that is stored exactly starts at 0, and no memory of a process lies here.
constexpr uint64_t kDescriptionAddress = uint64_t{1} << 62;
constexpr uint64_t kMostDescriptionBytes = 16 << 20;
constexpr uint64_t kTilesAddress = kDescriptionAddress + (uint64_t{1} << 32);

struct Description {
  Type type = Type::float32;
  std::vector<size_t> shape;  // In C's order.
  uint64_t bound = 0;         // The bits of a double.
  std::vector<uint32_t> tile_bytes;

  void fields(auto& io) { io(type, shape, bound, tile_bytes); }
};

// Calls `step` with the number of the first tile of each batch, once the batch has its tiles' extents.
template <class Step>
void in_batches(const Tiling& tiling, Batch& batch, Step step) {
  for (uint64_t first = 0; first < tiling.count(); first += Batch::kMostTiles) {
    batch.count = std::min<uint64_t>(Batch::kMostTiles, tiling.count() - first);
    for (uint32_t i = 0; i < batch.count; ++i) batch.tiles[i] = {tiling.extents(first + i)};
    step(first);
  }
}

void copy_tiles(const Tiling& tiling, uint64_t first, Batch& batch, const Copy& copy) {
  for (uint32_t i = 0; i < batch.count; ++i) {
    tiling.each_run(first + i, [&](uint64_t in_array, uint64_t in_tile, uint64_t size) {
      copy(in_array, size, batch.slot(i) + in_tile);
    });
  }
}

void flush(image::Writer& writer) {
  if (!writer.flush()) writer.outcome().value();
}

StoredArray read_description(const image::Reader& reader, const image::Section& section) {
  constexpr std::string_view kSubject = "its description";
  const BytesIn checks({}, kSubject);
  checks.require(section.extents.size() == 2 && section.extents[0].size <= kMostDescriptionBytes &&
                 section.extents[1].address == kTilesAddress);
  std::string bytes(section.extents[0].size, '\0');
  const image::Target target{kDescriptionAddress, bytes.size(), bytes.data()};
  reader.read(section.name, {&target, 1}).value();
  auto description = decode<Description>(bytes, kSubject);
  StoredArray stored{Array::of(description.type, description.shape, std::bit_cast<double>(description.bound)),
                     std::move(description.tile_bytes)};
  const Tiling tiling(stored.array);
  checks.require(stored.tile_bytes.size() == tiling.count());
  for (uint64_t tile = 0; tile < tiling.count(); ++tile)
    checks.require(stored.tile_bytes[tile] <= count_of(tiling.extents(tile)) * size_of(stored.array.type));
  checks.require(std::accumulate(stored.tile_bytes.begin(), stored.tile_bytes.end(), uint64_t{0}) <=
                 section.extents[1].size);
  return stored;
}

}  // namespace

void save(image::Writer& writer, const std::string& name, const Array& array, const Copy& copy_out) {
  Description description{
      array.type, {array.extents.rbegin(), array.extents.rend()}, std::bit_cast<uint64_t>(array.bound)};
  const Tiling tiling(array);
  Coder coder(array, Direction::encode);
  Batch& batch = coder.batch();
  uint64_t written = 0;
  in_batches(tiling, batch, [&](uint64_t first) {
    if (first > 0) flush(writer);  // It reads the slots only now.
    copy_tiles(tiling, first, batch, copy_out);
    coder.run();
    for (uint32_t i = 0; i < batch.count; ++i) {
      writer.add(name, kTilesAddress + written, batch.slot(i), batch.tiles[i].stored_bytes);
      written += description.tile_bytes.emplace_back(batch.tiles[i].stored_bytes);
    }
  });
  const std::string bytes = encode(description);
  writer.add(name, kDescriptionAddress, bytes.data(), bytes.size());
  // Earlier releases know a buffer by its size alone, and would claim to have recovered this one.
  if (bytes.size() + written == array.bytes()) writer.add(name, kTilesAddress + written, "", 1);
  flush(writer);
}

std::optional<StoredArray> find_array(const image::Reader& reader, const image::Section& section) {
  if (section.extents.empty() || section.extents[0].address != kDescriptionAddress) return std::nullopt;
  Result<StoredArray> stored = attempt([&] { return read_description(reader, section); });
  if (!stored) fail(stored.error().within(fmt::format("the array '{}' in {}", section.name, reader.path())));
  return std::move(stored).value();
}

void load(const image::Reader& reader, const std::string& name, const StoredArray& stored,
          const Copy& copy_in) {
  const Tiling tiling(stored.array);
  Coder coder(stored.array, Direction::decode);
  Batch& batch = coder.batch();
  uint64_t address = kTilesAddress;
  in_batches(tiling, batch, [&](uint64_t first) {
    std::vector<image::Target> targets;
    for (uint32_t i = 0; i < batch.count; ++i) {
      const uint64_t size = batch.tiles[i].stored_bytes = stored.tile_bytes[first + i];
      targets.push_back({std::exchange(address, address + size), size, batch.slot(i)});
    }
    reader.read(name, targets).value();
    coder.run();
    copy_tiles(tiling, first, batch, copy_in);
  });
}

}  // namespace hkc::lossy
