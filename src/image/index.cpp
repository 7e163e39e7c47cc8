#include "src/image/index.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <span>

#include "src/sys/io.h"

namespace hkc::image {
namespace {

void require(bool holds, std::string_view otherwise) {
  if (!holds) fail(error("damaged image: {}", otherwise));
}

void read_exactly(const Index& index, void* data, uint64_t size, uint64_t offset) {
  if (const int failure = sys::read_at(index.file.get(), data, size, offset))
    fail(with_os_error("can't read", failure));
}

void check_owner(const struct stat& status) {
  constexpr std::string_view kOverride = "or pass --any-owner if you trust it: an image is code";
  if (status.st_uid != geteuid()) {
    fail(error("it belongs to another user (uid {})", status.st_uid)
             .advise(fmt::format("ask its owner to run it, {}", kOverride)));
  }
  if (status.st_mode & (S_IWGRP | S_IWOTH)) {
    fail(error("other users can write to it").advise(fmt::format("chmod it to 600, {}", kOverride)));
  }
}

void read_header(Index& index) {
  Header& header = index.header;
  read_exactly(index, &header, std::min<uint64_t>(sizeof(header), index.file_size), 0);
  if (header.magic != kMagic) fail(error("not an hkc image"));
  if (index.file_size < sizeof(header)) fail(error("truncated image: it has only {} bytes", index.file_size));
  require(header.hash == header.computed_hash(), "the header fails its checksum");
  if (header.format != kFormat || header.flags != 0) {
    fail(error("image format {} (flags {:#x}) is not known to this hkc", header.format, header.flags)
             .advise("use the hkc that wrote it, or a newer one"));
  }
  require(header.sections.count <= kMaxSections && header.extents.count <= kMaxExtents &&
              header.chunks.count <= kMaxChunks && header.index_offset <= kMaxRawBytes,
          "a count is past the format's limit");
  const uint64_t expected = header.index_offset + header.sections.count * sizeof(SectionRecord) +
                            header.extents.count * sizeof(ExtentRecord) +
                            header.chunks.count * sizeof(ChunkRecord);
  if (index.file_size < expected)
    fail(error("truncated image: it has {} of {} bytes", index.file_size, expected));
  require(index.file_size == expected, "there are bytes after its end");
}

// No record is all zeros, so holes in a sparse file can't make this allocate more than the file really has.
template <class T>
std::vector<T> read_table(const Index& index, const TableRecord& table, uint64_t& offset) {
  constexpr uint64_t kStep = 4096;
  std::vector<T> records;
  while (records.size() < table.count) {
    const size_t count = std::min(kStep, table.count - records.size());
    records.resize(records.size() + count);
    const std::span<T> added = std::span(records).last(count);
    read_exactly(index, added.data(), added.size_bytes(), offset);
    offset += added.size_bytes();
    for (const T& record : added)
      require(!sys::is_zero(reinterpret_cast<const char*>(&record), sizeof(T)), "the index has a hole");
  }
  require(hash_bytes(records.data(), records.size() * sizeof(T)) == table.hash,
          "the index fails its checksum");
  return records;
}

void check_sections(const Index& index) {
  std::set<std::string_view> names;
  for (const SectionRecord& section : index.sections) {
    require(section.text.back() == 0 && names.insert(section.name()).second, "a section has a bad name");
  }
  require(!index.sections.empty() && index.sections[0].name() == kManifestSection, "it has no manifest");
}

template <class T>
void check_order(const std::vector<T>& records, size_t sections) {
  const T* last = nullptr;
  for (const T& record : records) {
    require(record.section < sections && record.address + record.size > record.address,
            "a range is out of bounds");
    require(!last || last->section < record.section ||
                (last->section == record.section && last->address + last->size <= record.address),
            "ranges overlap or are out of order");
    last = &record;
  }
}

void check_chunk(const ChunkRecord& chunk) {
  require(chunk.size <= kChunkBytes && chunk.pages != 0 && chunk.pages >> (chunk.page_count() - 1) <= 1 &&
              chunk.padding < kPage,
          "a chunk has a bad size");
  const bool fits =
      chunk.encoding == Encoding::stored ? chunk.stored_size == chunk.content_size()
      : chunk.encoding == Encoding::zstd
          ? chunk.stored_size > 0 && chunk.stored_size < chunk.content_size()
          : chunk.encoding == Encoding::inherited && chunk.stored_size == 0 && chunk.section != 0;
  require(fits, "a chunk has a bad encoding");
}

void check_chunks_lie_in_extents(const Index& index) {
  auto extent = index.extents.begin();
  for (const ChunkRecord& chunk : index.chunks) {
    extent = std::find_if(extent, index.extents.end(), [&](const ExtentRecord& candidate) {
      return candidate.section == chunk.section &&
             candidate.address + candidate.size >= chunk.address + chunk.size;
    });
    require(extent != index.extents.end() && extent->address <= chunk.address,
            "a chunk lies outside its section");
  }
  uint64_t raw = 0;
  for (const ExtentRecord& each : index.extents) {
    require(each.size <= kMaxRawBytes - raw, "its size is past the format's limit");
    raw += each.size;
  }
}

void check_chunks_cover_file(const Index& index) {
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  for (const ChunkRecord& chunk : index.chunks) {
    if (chunk.encoding != Encoding::inherited) spans.emplace_back(chunk.offset, chunk.file_end());
  }
  std::ranges::sort(spans);
  uint64_t covered = sizeof(Header);
  for (const auto& [start, end] : spans)
    require(std::exchange(covered, end) == start, "chunks overlap or leave a gap");
  require(covered == index.header.index_offset && covered % kPage == 0, "chunks do not end at the index");
}

}  // namespace

Result<Index> read_index(const std::string& path, bool any_owner) {
  return attempt([&] {
    // O_NONBLOCK, since the path may be a FIFO.
    Index index{.path = path, .file = Fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC))};
    struct stat status{};
    if (!index.file || fstat(index.file.get(), &status) != 0) fail(os_error("can't open it"));
    if (!S_ISREG(status.st_mode)) fail(error("not an hkc image, nor a regular file"));
    index.file_size = status.st_size;
    read_header(index);
    if (!any_owner) check_owner(status);

    uint64_t offset = index.header.index_offset;
    index.sections = read_table<SectionRecord>(index, index.header.sections, offset);
    index.extents = read_table<ExtentRecord>(index, index.header.extents, offset);
    index.chunks = read_table<ChunkRecord>(index, index.header.chunks, offset);
    check_sections(index);
    check_order(index.extents, index.sections.size());
    check_order(index.chunks, index.sections.size());
    std::ranges::for_each(index.chunks, check_chunk);
    check_chunks_lie_in_extents(index);
    check_chunks_cover_file(index);
    return index;
  });
}

}  // namespace hkc::image
