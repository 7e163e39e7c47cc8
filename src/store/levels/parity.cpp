#include "src/store/levels/parity.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/image/format.h"
#include "src/sys/io.h"

namespace hkc::store {
namespace {

constexpr std::array<char, 8> kParityMagic{'H', 'K', 'C', 'P', 'A', 'R', '1', '\n'};
constexpr uint32_t kMostMembers = 255;

struct Footer {
  uint64_t record_size;
  Hash record_hash;
  std::array<char, 8> magic;
};

bool is_sound(const ParityRecord& record, uint64_t piece_area) {
  const Group& group = record.group;
  const auto sound = [&](const ImageInfo& image) {
    return image.rank < group.checkpoint.ranks && image.size <= image::kMaxRawBytes &&
           image.checkpoint == group.checkpoint && image.name.find('/') == std::string::npos;
  };
  return group.size() <= kMostMembers && group.parities > 0 && group.parities < group.size() &&
         record.member < group.size() && record.hashes.size() == group.parities &&
         std::ranges::all_of(group.members, sound) && piece_area == group.parities * group.piece_bytes();
}

}  // namespace

uint64_t Group::piece_bytes() const {
  const uint64_t largest = std::ranges::max_element(members, {}, &ImageInfo::size)->size;
  return image::round_up_to_page((largest + data() - 1) / data());
}

std::string parity_trailer(const ParityRecord& record) {
  std::string bytes = encode_fixed(record);
  const Footer footer{bytes.size(), hash_bytes(bytes), kParityMagic};
  return bytes.append(reinterpret_cast<const char*>(&footer), sizeof(footer));
}

Result<ParityRecord> read_parity_trailer(const std::string& path) {
  return attempt([&] {
    const auto require = [&](bool holds) {
      if (!holds)
        fail(error("{}: damaged parity: its description is cut short, or fails its checksum", path));
    };
    const Fd file = open_file(path, O_RDONLY | O_NONBLOCK).value();
    int64_t end = lseek(file.get(), 0, SEEK_END);
    const auto take = [&](void* data, int64_t size) {
      require(size <= end);
      if (const int failure = sys::read_at(file.get(), data, size, end -= size))
        fail(with_os_error("can't read " + path, failure));
    };
    Footer footer{};
    take(&footer, sizeof(footer));
    require(footer.magic == kParityMagic && footer.record_size <= image::kMaxManifestBytes);
    std::string bytes(footer.record_size, '\0');
    take(bytes.data(), bytes.size());
    require(hash_bytes(bytes) == footer.record_hash);
    auto record = decode_fixed<ParityRecord>(bytes, path);
    require(is_sound(record, end));
    return record;
  });
}

}  // namespace hkc::store
