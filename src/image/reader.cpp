#include "src/image/reader.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <map>

#include "src/image/index.h"
#include "src/image/unpacker.h"
#include "src/sys/high_fd.h"

namespace hkc::image {
namespace {

bool is_inherited(const ChunkRecord& chunk) { return chunk.encoding == Encoding::inherited; }

LocatedChunk own_content(const Index& file, const ChunkRecord& chunk) { return {&chunk, &file, &chunk}; }

std::span<const ChunkRecord> chunks_of(const Index& file, uint32_t section) {
  const auto found = std::ranges::equal_range(file.chunks, section, {}, &ChunkRecord::section);
  return {found.begin(), found.end()};
}

Manifest read_manifest(const Index& file) {
  const auto extents = std::ranges::equal_range(file.extents, 0U, {}, &ExtentRecord::section);
  if (extents.size() != 1 || extents[0].address != 0 || extents[0].size > kMaxManifestBytes) {
    fail(error("{}: damaged image: its manifest has a bad size", file.path));
  }
  std::string bytes(extents[0].size, '\0');
  std::vector<LocatedChunk> wanted;
  for (const ChunkRecord& chunk : chunks_of(file, 0)) wanted.push_back(own_content(file, chunk));
  const Target target{0, bytes.size(), bytes.data()};
  unpack(std::move(wanted), {&target, 1}, {}).value();
  Result<Manifest> manifest = decode_manifest(bytes);
  if (!manifest) fail(manifest.error().within(file.path));
  return std::move(*manifest);
}

Index open_index(const std::string& path, bool any_owner) {
  Result<Index> index = read_index(path, any_owner);
  if (!index) fail(index.error().within(path));
  return std::move(*index);
}

std::vector<Section> describe_sections(const Index& file) {
  std::vector<Section> sections;
  sections.reserve(file.sections.size());
  for (const SectionRecord& record : file.sections) sections.push_back({std::string(record.name())});
  for (const ExtentRecord& extent : file.extents) {
    Section& section = sections[extent.section];
    section.extents.push_back({extent.address, extent.size});
    section.totals.zero = section.totals.raw += extent.size;
  }
  for (const ChunkRecord& chunk : file.chunks) {
    Totals& totals = sections[chunk.section].totals;
    totals.zero -= chunk.content_size();
    totals.stored += chunk.stored_size;
    if (is_inherited(chunk)) totals.inherited += chunk.content_size();
  }
  return sections;
}

std::vector<Target> sorted_targets(std::span<const Target> targets) {
  std::vector<Target> sorted;
  std::ranges::copy_if(targets, std::back_inserter(sorted),
                       [](const Target& target) { return target.size > 0; });
  std::ranges::sort(sorted, {}, &Target::address);
  uint64_t end = 0;
  for (const Target& target : sorted) {
    if (target.address < end || target.address + target.size < target.address)
      fail(error("ranges to read overlap"));
    end = target.address + target.size;
  }
  return sorted;
}

// Clears what lies in the section's extents but in no chunk's content. `chunks` holds all that touch a
// target.
void clear_zero_pages(const Section& section, const std::vector<LocatedChunk>& chunks,
                      std::span<const Target> targets) {
  const auto clear = [&](uint64_t start, uint64_t end) {
    for_each_overlap(targets, start, end - start,
                     [](const Target& target, char* memory, uint64_t, uint64_t size) {
                       if (!target.zeroed) std::memset(memory, 0, size);
                     });
  };
  const uint64_t last = targets.back().address + targets.back().size;
  auto extent = std::ranges::partition_point(
      section.extents, [&](const Extent& e) { return e.address + e.size <= targets[0].address; });
  auto next = chunks.begin();
  for (; extent != section.extents.end() && extent->address < last; ++extent) {
    uint64_t cleared = extent->address;
    const uint64_t end = extent->address + extent->size;
    for (; next != chunks.end() && next->chunk->address < end; ++next) {
      for_each_run(*next->chunk, [&](uint32_t offset, uint32_t size) {
        clear(cleared, next->chunk->address + offset);
        cleared = next->chunk->address + offset + size;
      });
    }
    clear(cleared, end);
  }
}

}  // namespace

struct Reader::State {
  ReaderOptions options;
  Index own;
  std::deque<Index> bases;
  std::map<Hash, LocatedChunk> inherited;
  Manifest manifest;
  std::vector<Section> sections;
  Totals totals;

  template <class Visit>
  void for_each_file(Visit visit) {
    visit(own.file);
    for (Index& base : bases) visit(base.file);
  }
  void open_bases();
  void find_inherited();
  LocatedChunk locate(const ChunkRecord& chunk) const;
  const Section& section(std::string_view name) const;
  const Section* find(std::string_view name) const {
    const auto found = std::ranges::find(sections, name, &Section::name);
    return found == sections.end() ? nullptr : &*found;
  }
  void read(const Section& section, std::span<const Target> targets) const;
};

void Reader::State::open_bases() {
  // A link to a delta does not lie beside its bases.
  const std::filesystem::path folder = std::filesystem::weakly_canonical(own.path).parent_path();
  for (std::optional<Base> base = manifest.base; base; base = read_manifest(bases.back()).base) {
    if (bases.size() == kMaxBases) fail(error("there are more than {} of them", kMaxBases));
    bases.push_back(open_index(folder / base->name, options.any_owner));
    if (bases.back().header.chunks.hash != base->id)
      fail(error("{} is another image now", bases.back().path));
  }
}

void Reader::State::find_inherited() {
  for (const ChunkRecord& chunk : own.chunks) {
    if (is_inherited(chunk)) inherited.emplace(chunk.hash, LocatedChunk{});
  }
  for (const Index& base : bases) {
    for (const ChunkRecord& chunk : base.chunks) {
      const auto found = is_inherited(chunk) ? inherited.end() : inherited.find(chunk.hash);
      if (found != inherited.end() && !found->second.file) found->second = own_content(base, chunk);
    }
  }
}

LocatedChunk Reader::State::locate(const ChunkRecord& chunk) const {
  if (!is_inherited(chunk)) return own_content(own, chunk);
  const auto found = inherited.find(chunk.hash);
  if (found == inherited.end() || !found->second.file ||
      found->second.stored->content_size() != chunk.content_size()) {
    fail(error("{}: a chunk that it leaves to its base is not there", own.path));
  }
  return {&chunk, found->second.file, found->second.stored};
}

const Section& Reader::State::section(std::string_view name) const {
  const Section* found = find(name);
  if (!found) fail(error("{}: it has no section '{}'", own.path, name));
  return *found;
}

void Reader::State::read(const Section& section, std::span<const Target> targets) const {
  const std::vector<Target> sorted = sorted_targets(targets);
  if (sorted.empty()) return;
  const std::span<const ChunkRecord> chunks = chunks_of(own, &section - sections.data());
  std::vector<LocatedChunk> wanted;
  auto chunk = chunks.begin();
  for (const Target& target : sorted) {
    chunk = std::partition_point(chunk, chunks.end(),
                                 [&](const ChunkRecord& c) { return c.address + c.size <= target.address; });
    for (; chunk != chunks.end() && chunk->address < target.address + target.size; ++chunk)
      wanted.push_back(locate(*chunk));
  }
  clear_zero_pages(section, wanted, sorted);
  unpack(std::move(wanted), sorted, options.progress).value();
}

Result<Reader> Reader::open(const std::string& path, const ReaderOptions& options) {
  return attempt([&] { return open(open_index(path, options.any_owner), options).value(); });
}

Result<Reader> Reader::open(Index index, const ReaderOptions& options) {
  return attempt([&] {
    auto state = std::make_unique<State>(State{.options = options, .own = std::move(index)});
    state->manifest = read_manifest(state->own);
    state->sections = describe_sections(state->own);
    state->totals.stored = state->own.file_size;
    for (const Section& section : state->sections) {
      state->totals.raw += section.totals.raw;
      state->totals.zero += section.totals.zero;
      state->totals.inherited += section.totals.inherited;
    }
    if (options.open_bases && state->manifest.base) {
      if (const Status opened = attempt([&] { state->open_bases(); }); !opened) {
        fail(opened.error().within(state->own.path + ": it is a delta, and needs the images before it"));
      }
      state->find_inherited();
    }
    if (options.high_descriptors) {
      state->for_each_file([](Fd& file) { file.reset(sys::move_high(file.release())); });
    }
    return Reader(std::move(state));
  });
}

Reader::Reader(std::unique_ptr<State> state) : state_(std::move(state)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

const std::string& Reader::path() const { return state_->own.path; }
const Manifest& Reader::manifest() const { return state_->manifest; }
uint32_t Reader::format() const { return state_->own.header.format; }
Hash Reader::id() const { return state_->own.header.chunks.hash; }
uint64_t Reader::sequence() const { return state_->own.header.sequence; }
const Timing& Reader::timing() const { return state_->own.header.timing; }
const Totals& Reader::totals() const { return state_->totals; }
const std::vector<Section>& Reader::sections() const { return state_->sections; }
const Section* Reader::find(std::string_view section) const { return state_->find(section); }

std::vector<uint64_t> Reader::base_sizes() const {
  std::vector<uint64_t> sizes;
  sizes.reserve(state_->bases.size());
  for (const Index& base : state_->bases) sizes.push_back(base.file_size);
  return sizes;
}

uint64_t Reader::content_bytes(const Section& section, Extent range) const {
  const std::span<const ChunkRecord> chunks = chunks_of(state_->own, &section - state_->sections.data());
  uint64_t bytes = 0;
  for (auto chunk = std::ranges::lower_bound(chunks, range.address, {}, &ChunkRecord::address);
       chunk != chunks.end() && chunk->address - range.address < range.size; ++chunk) {
    bytes += chunk->content_size();
  }
  return bytes;
}

std::vector<int> Reader::own_descriptors() const {
  std::vector<int> fds;
  state_->for_each_file([&](const Fd& file) { fds.push_back(file.get()); });
  return fds;
}

void Reader::forget_descriptors() {
  state_->for_each_file([](Fd& file) { file.release(); });
}

Result<std::string> Reader::blob(std::string_view name) const {
  return attempt([&] {
    const Section& section = state_->section(name);
    if (section.extents.empty()) return std::string();
    if (section.extents.size() > 1 || section.extents[0].address != 0 || section.totals.raw > kMaxBlobBytes) {
      fail(error("{}: section '{}' is too large for a record, or has holes", path(), name));
    }
    std::string bytes(section.totals.raw, '\0');
    const Target target{0, bytes.size(), bytes.data()};
    state_->read(section, {&target, 1});
    return bytes;
  });
}

Status Reader::read(std::string_view section, std::span<const Target> targets) const {
  return attempt([&] { state_->read(state_->section(section), targets); });
}

Status Reader::verify(const VerifyOptions& options) const {
  return attempt([&] {
    std::vector<LocatedChunk> wanted;
    std::span<const ChunkRecord> chunks = state_->own.chunks;
    if (!options.section.empty()) {
      chunks = chunks_of(state_->own, &state_->section(options.section) - state_->sections.data());
    }
    wanted.reserve(chunks.size());
    for (const ChunkRecord& chunk : chunks) {
      if (!options.only_inherited || is_inherited(chunk)) wanted.push_back(state_->locate(chunk));
    }
    unpack(std::move(wanted), {}, state_->options.progress, options.keep_cached).value();
  });
}

std::vector<Hash> Reader::chunk_hashes() const {
  std::vector<Hash> hashes;
  hashes.reserve(state_->own.chunks.size());
  for (const ChunkRecord& chunk : state_->own.chunks) hashes.push_back(chunk.hash);
  return hashes;
}

}  // namespace hkc::image
