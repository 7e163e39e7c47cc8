#include "ptx-inject/fatbin/fatbin.h"

#include <lz4.h>
#include <zstd.h>

#include "ptx-inject/fatbin/bytes.h"

namespace hkc::ptx {
namespace {

constexpr std::string_view kMagic = "\x50\xed\x55\xba";

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_span;  // Where in the header a Span for the options lies, or 0.
  uint16_t code_minor;
  uint16_t code_major;
  uint32_t sm;
  uint32_t name_offset;
  uint32_t name_size;
  uint64_t flags;
  uint64_t obfuscation_key;
  uint64_t raw_size;
};
static_assert(sizeof(EntryHeader) == 64);

struct Span {
  uint32_t offset;
  uint32_t size;
};

constexpr uint64_t kOldCompression = 0x1000;
constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
constexpr uint64_t kExactTarget = 0x100000;
constexpr uint64_t kFamilyTarget = 0x200000;

constexpr uint64_t kLargestEntry = uint64_t{1} << 30;
// The most that each format can make of one byte.
constexpr uint64_t kLz4Ratio = 255;
constexpr uint64_t kZstdRatio = 32768;

Entry::Kind kind_of(const EntryHeader& header) {
  switch (header.kind) {
    case 1: return Entry::Kind::ptx;
    case 2: return Entry::Kind::cubin;
    case 8: return Entry::Kind::lto;
    default: return Entry::Kind::other;
  }
}

Entry::Packing packing_of(const EntryHeader& header) {
  if (header.obfuscation_key != 0 || (header.flags & kOldCompression) != 0) return Entry::Packing::unreadable;
  if ((header.flags & kZstd) != 0) return Entry::Packing::zstd;
  return (header.flags & kLz4) != 0 ? Entry::Packing::lz4 : Entry::Packing::plain;
}

Target target_of(const EntryHeader& header) {
  if ((header.flags & kExactTarget) != 0) return {header.sm, Target::Reach::exact};
  return {header.sm, (header.flags & kFamilyTarget) != 0 ? Target::Reach::family : Target::Reach::portable};
}

std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

Entry read_entry(const EntryHeader& header, Bytes whole_header, Bytes padded) {
  Entry entry{.kind = kind_of(header), .packing = packing_of(header), .target = target_of(header)};
  entry.names_source = header.name_size != 0;
  entry.payload = padded.view();
  if (entry.packing == Entry::Packing::zstd || entry.packing == Entry::Packing::lz4) {
    entry.payload = padded.slice(0, header.compressed_size, "the compressed code").view();
    entry.raw_size = header.raw_size;
  }
  if (entry.kind == Entry::Kind::ptx && header.options_span != 0) {
    const auto span = whole_header.read<Span>(header.options_span, "the place of the options");
    if (span.size != 0)
      entry.options = up_to_nul(whole_header.slice(span.offset, span.size, "the option list").view());
  }
  return entry;
}

Result<std::string> decompress(const Entry& entry) {
  const bool is_zstd = entry.packing == Entry::Packing::zstd;
  const std::string_view in = entry.payload;
  if (entry.raw_size > std::min(kLargestEntry, in.size() * (is_zstd ? kZstdRatio : kLz4Ratio)) ||
      in.size() > kLargestEntry) {
    return error("{} compressed bytes claim to hold {}", in.size(), entry.raw_size);
  }
  std::string out(entry.raw_size, '\0');
  if (is_zstd) {
    const size_t size = ZSTD_decompress(out.data(), out.size(), in.data(), in.size());
    if (ZSTD_isError(size) != 0) return error("the zstd data is damaged ({})", ZSTD_getErrorName(size));
    if (size != out.size()) return error("the zstd data holds {} bytes, not {}", size, out.size());
  } else {
    const int wanted = static_cast<int>(out.size());
    if (LZ4_decompress_safe(in.data(), out.data(), static_cast<int>(in.size()), wanted) != wanted) {
      return error("the LZ4 data is damaged");
    }
  }
  return out;
}

}  // namespace

bool is_fatbin(std::string_view bytes) { return bytes.starts_with(kMagic); }

Result<Fatbin> read_fatbin(std::string_view bytes, uint64_t origin) {
  return attempt([&] {
    const Bytes input(bytes, origin);
    if (!is_fatbin(bytes)) input.fail_at(0, "this is not a fatbin");
    const auto header = input.read<FatbinHeader>(0, "the fatbin's header");
    if (header.version != 1) input.fail_at(4, fmt::format("fatbin version {} is unknown", header.version));
    if (header.header_size < sizeof header) input.fail_at(6, "the fatbin's header is too small");
    const Bytes entries = input.slice(header.header_size, header.entries_size, "the fatbin");

    Fatbin fatbin{.size = header.header_size + header.entries_size};
    for (uint64_t at = 0; at < entries.size();) {
      const auto entry = entries.read<EntryHeader>(at, "an entry's header");
      if (entry.header_size < sizeof entry) entries.fail_at(at + 4, "an entry's header is too small");
      const Bytes whole_header = entries.slice(at, entry.header_size, "an entry's header");
      const Bytes padded = entries.slice(at + entry.header_size, entry.padded_size, "an entry");
      fatbin.entries.push_back(read_entry(entry, whole_header, padded));
      fatbin.entries.back().offset = origin + header.header_size + at;
      at += entry.header_size + entry.padded_size;
    }
    return fatbin;
  });
}

Result<std::string> unpack(const Entry& entry) {
  Result<std::string> raw = error("the code is obfuscated, or compressed in an unknown way");
  if (entry.packing == Entry::Packing::plain) {
    raw = std::string(entry.payload);
  } else if (entry.packing != Entry::Packing::unreadable) {
    raw = decompress(entry);
  }
  if (!raw) return raw.error().within(fmt::format("byte {}", entry.offset));
  if (entry.kind == Entry::Kind::ptx) raw->resize(up_to_nul(*raw).size());
  return raw;
}

}  // namespace hkc::ptx
