#include "src/lossy/program/tile_codec.h"

#include <zfp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "src/base/bytes.h"
#include "src/base/hash.h"

namespace hkc::lossy {
namespace {

// The stored form is this, then zfp's stream, then the patches.
struct TileHeader {
  uint64_t hash = 0;     // Of the decoded and patched values, since builds of zfp may round differently.
  int32_t exponent = 0;  // zfp's tolerance is 2 to this power.
  uint32_t stream_bytes = 0;
};

// A patch is a word with an index and, above it, a count of repeats; and then the value that they all have.
constexpr int kIndexBits = std::countr_zero(kMostTileValues);
constexpr uint32_t kMostRepeats = UINT32_MAX >> kIndexBits;

template <class T>
bool same_bits(T one, T other) {
  using Bits = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;
  return std::bit_cast<Bits>(one) == std::bit_cast<Bits>(other);
}

template <class T>
uint64_t hash_of(const std::vector<T>& values) {
  return hash_bytes(values.data(), values.size() * sizeof(T)).low;
}

int dimensions_of(const Extents& extents) {
  return std::max<int>(1, std::ranges::count_if(extents, [](uint64_t size) { return size > 1; }));
}

// zfp in its fixed-accuracy mode, for tiles of one shape.
template <class T>
class Zfp {
 public:
  Zfp(const Extents& extents, int exponent) : count_(count_of(extents)) {
    if (!field_ || !codec_) throw std::bad_alloc();
    Extents used{1, 0, 0, 0};  // To zfp, a dimension that is not used has the size 0.
    std::ranges::copy_if(extents, used.begin(), [](uint64_t size) { return size > 1; });
    zfp_field_set_type(field_.get(), std::is_same_v<T, float> ? zfp_type_float : zfp_type_double);
    zfp_field_set_size_4d(field_.get(), used[0], used[1], used[2], used[3]);
    zfp_stream_set_params(codec_.get(), ZFP_MIN_BITS, ZFP_MAX_BITS, ZFP_MAX_PREC, exponent);
    // zfp reads without looking for the end, so even a damaged stream must lie in this much room.
    words_.resize(zfp_stream_maximum_size(codec_.get(), field_.get()) / sizeof(uint64_t) + 2);
    bits_.reset(stream_open(words_.data(), words_.size() * sizeof(uint64_t)));
    if (!bits_) throw std::bad_alloc();
    zfp_stream_set_bit_stream(codec_.get(), bits_.get());
  }

  std::string compress(std::vector<T>& values) {
    start_on(values);
    const size_t size = zfp_compress(codec_.get(), field_.get());
    if (size == 0) fail(error("zfp can't compress it"));
    return {reinterpret_cast<const char*>(words_.data()), size};
  }

  std::vector<T> decompress(std::string_view stream) {
    if (stream.size() > words_.size() * sizeof(uint64_t)) fail(error("one of its tiles is damaged"));
    std::memcpy(words_.data(), stream.data(), stream.size());
    std::vector<T> values(count_);
    start_on(values);
    if (zfp_decompress(codec_.get(), field_.get()) == 0) fail(error("zfp can't decompress it"));
    return values;
  }

 private:
  void start_on(std::vector<T>& values) {
    zfp_field_set_pointer(field_.get(), values.data());
    zfp_stream_rewind(codec_.get());
  }

  uint64_t count_;
  std::vector<uint64_t> words_;
  std::unique_ptr<zfp_field, void (*)(zfp_field*)> field_{zfp_field_alloc(), zfp_field_free};
  std::unique_ptr<zfp_stream, void (*)(zfp_stream*)> codec_{zfp_stream_open(nullptr), zfp_stream_close};
  std::unique_ptr<bitstream, void (*)(bitstream*)> bits_{nullptr, stream_close};
};

// Each NaN or infinity gives way to the finite value before it, which spares the rest of its block.
template <class T>
std::vector<T> only_finite(std::span<const T> values) {
  std::vector<T> finite;
  finite.reserve(values.size());
  for (const T value : values)
    finite.push_back(std::isfinite(value) ? value : finite.empty() ? 0 : finite.back());
  return finite;
}

// Puts right those of `decoded` that break the bound, and returns the patches that do the same.
template <class T>
std::string make_patches(std::span<const T> values, double bound, std::vector<T>& decoded) {
  BytesOut patches;
  for (uint32_t index = 0; index < values.size(); ++index) {
    const T value = values[index];
    // The difference is rounded, so only "less" proves the bound. It is false for what is not finite.
    if (std::abs(static_cast<double>(decoded[index]) - static_cast<double>(value)) < bound) continue;
    uint32_t repeats = 0;
    while (repeats < kMostRepeats && index + repeats + 1 < values.size() &&
           same_bits(values[index + repeats + 1], value))
      ++repeats;
    patches.put(index | repeats << kIndexBits).put(value);
    std::fill_n(&decoded[index], repeats + 1, value);
    index += repeats;
  }
  return patches.take();
}

// zfp's errors are mostly far below its tolerance, by a factor that doubles with each dimension. So this
// starts with a tolerance above the bound, and halves it while that saves more in patches than it costs.
template <class T>
uint64_t encode_values(const Extents& extents, double bound, char* slot) {
  const std::span<const T> values(reinterpret_cast<const T*>(slot), count_of(extents));
  std::vector<T> finite = only_finite(values);
  std::string best;
  for (int slack = dimensions_of(extents) + 1; slack >= 0; --slack) {
    const int exponent = std::ilogb(bound) + slack;
    Zfp<T> zfp(extents, exponent);
    const std::string stream = zfp.compress(finite);
    std::vector<T> decoded = zfp.decompress(stream);
    const std::string patches = make_patches(values, bound, decoded);
    BytesOut stored;
    stored.put(TileHeader{hash_of(decoded), exponent, static_cast<uint32_t>(stream.size())});
    stored.append(stream).append(patches);
    if (!best.empty() && stored.bytes().size() >= best.size()) break;
    best = stored.take();
    // Half the tolerance costs about half a bit for each value, or more.
    if (patches.size() * 16 < values.size()) break;
  }
  return best.size() < values.size_bytes() ? best.copy(slot, best.size()) : values.size_bytes();
}

template <class T>
void decode_values(const Extents& extents, uint64_t stored_bytes, char* slot) {
  if (stored_bytes == count_of(extents) * sizeof(T)) return;
  BytesIn stored({slot, stored_bytes}, "one of its tiles");
  const auto header = stored.get<TileHeader>();
  stored.require(header.exponent >= ZFP_MIN_EXP && header.exponent <= -ZFP_MIN_EXP);
  std::vector<T> values = Zfp<T>(extents, header.exponent).decompress(stored.take(header.stream_bytes));
  while (!stored.rest().empty()) {
    const auto place = stored.get<uint32_t>();
    const uint32_t index = place % kMostTileValues;
    const uint32_t count = (place >> kIndexBits) + 1;
    stored.require(index + count <= values.size());
    std::fill_n(&values[index], count, stored.get<T>());
  }
  if (hash_of(values) != header.hash) {
    fail(error("{} decodes it to other values than the zfp that stored it", zfp_version_string)
             .advise("recover with the install of hkc that took the snapshot"));
  }
  std::memcpy(slot, values.data(), values.size() * sizeof(T));
}

}  // namespace

uint64_t encode_tile(Type type, const Extents& extents, double bound, char* slot) {
  return (type == Type::float32 ? encode_values<float> : encode_values<double>)(extents, bound, slot);
}

void decode_tile(Type type, const Extents& extents, uint64_t stored_bytes, char* slot) {
  (type == Type::float32 ? decode_values<float> : decode_values<double>)(extents, stored_bytes, slot);
}

}  // namespace hkc::lossy
