#include "src/image/writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <new>
#include <tuple>

#include "src/base/fault.h"
#include "src/image/index.h"
#include "src/image/packer.h"
#include "src/image/pending_file.h"
#include "src/image/reader.h"
#include "src/sys/futex.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"

namespace hkc::image {
namespace {

// What a clone and the process that made the writer tell each other.
struct Shared {
  FirstFailure failure;
  sys::Futex timing_known{0};
  Timing timing;
  uint64_t written_us = 0;
  std::atomic<bool> committed{false};
  FileName name{};
  uint64_t sequence = 0;
  Totals totals;

  Timing full_timing() const {
    Timing full = timing_known ? timing : Timing{};
    if (full.written_us == 0) full.written_us = written_us;
    return full;
  }
};

// In a Source: the position is an offset into the copies of blobs, which move as they grow.
constexpr int kBlobCopy = -2;
constexpr size_t kSequenceDigits = 6;
constexpr size_t kLongestSuffix = 32;

constexpr auto kByPlace = [](const auto& a, const auto& b) {
  return std::tie(a.section, a.address) < std::tie(b.section, b.address);
};

template <class T>
MemoryRange range_of(const sys::MappedVector<T>& mapping) {
  return {reinterpret_cast<uintptr_t>(mapping.data()), mapping.mapped_bytes()};
}

}  // namespace

// Lives in a mapping of its own, followed by the base's hashes, so that no snapshot holds it half-changed.
struct Writer::State {
  static size_t bytes_for(size_t hashes) { return round_up_to_page(sizeof(State) + hashes * sizeof(Hash)); }

  explicit State(const WriterOptions& options)
      : inherited(reinterpret_cast<Hash*>(this + 1), options.base_chunks.size()),
        numbered(options.numbered),
        requested(options.requested) {
    std::ranges::copy(options.base_chunks, inherited.begin());
    std::ranges::sort(inherited);
    options.folder.copy(folder.data(), folder.size() - 1);
    options.name.copy(name.data(), name.size() - 1);
  }

  bool fail(std::string_view what, int os_error = 0) const {
    shared->failure.set(what, os_error);
    return false;
  }
  bool out_of_memory() const { return fail("can't get memory for the image's index", ENOMEM); }
  bool check_write(int os_error) const { return os_error == 0 || fail("can't write the image", os_error); }

  std::optional<uint32_t> section_number(std::string_view section);
  bool add(std::string_view section, uint64_t address, uint64_t size, Source source);
  bool flush();
  bool sort_index();
  template <class T>
  bool write_table(const sys::MappedVector<T>& table, TableRecord& record);
  bool write_index();
  bool sync() const { return check_write(fault_at("image.sync") ? EIO : fsync(file.fd()) == 0 ? 0 : errno); }
  bool await_timing();
  void choose_name() const;
  bool publish();

  std::span<Hash> inherited;
  const bool numbered;
  const std::chrono::steady_clock::time_point requested;
  const pid_t creator = getpid();
  std::array<char, PATH_MAX> folder{};
  FileName name{};
  Shared* shared = nullptr;
  PendingFile file;
  std::optional<Packer> packer;
  Header header{.magic = kMagic, .format = kFormat};
  Totals totals;
  sys::MappedVector<SectionRecord> sections;
  sys::MappedVector<ExtentRecord> extents;
  sys::MappedVector<ChunkRecord> chunks;
  sys::MappedVector<Source> sources;  // Of the last chunks, which have not been flushed.
  sys::MappedVector<char> blob_copies;
};

std::optional<uint32_t> Writer::State::section_number(std::string_view section) {
  for (size_t i = sections.size(); i-- > 0;) {
    if (sections[i].name() == section) return i;
  }
  SectionRecord record{};
  if (section.empty() || section.size() >= record.text.size() ||
      section.find('\0') != std::string_view::npos) {
    fail("a section's name must have 1 to 47 characters");
    return std::nullopt;
  }
  section.copy(record.text.data(), section.size());
  if (sections.push_back(record)) return sections.size() - 1;
  out_of_memory();
  return std::nullopt;
}

bool Writer::State::add(std::string_view section, uint64_t address, uint64_t size, Source source) {
  const std::optional<uint32_t> number = section_number(section);
  if (shared->failure || size == 0) return false;
  if (address + size < address || size > kMaxRawBytes - totals.raw)
    return fail("too much data for one image");
  totals.raw += size;
  if (!extents.push_back({address, size, *number})) return out_of_memory();
  while (size > 0) {
    // Cut at fixed addresses, so that unchanged data gives the same chunks next time.
    const auto part = static_cast<uint32_t>(std::min(size, kChunkBytes - address % kChunkBytes));
    if (!chunks.push_back({.address = address, .size = part, .section = *number}) ||
        !sources.push_back(source)) {
      return out_of_memory();
    }
    address += part;
    source.position += part;
    size -= part;
  }
  return true;
}

bool Writer::State::flush() {
  if (fault_at("image.write")) check_write(ENOSPC);
  if (shared->failure || sources.size() == 0) return !shared->failure;
  for (Source& source : sources) {
    if (source.fd == kBlobCopy) source.position += reinterpret_cast<uintptr_t>(blob_copies.begin());
  }
  ChunkRecord* first = chunks.end() - sources.size();
  packer->pack({first, chunks.end()}, {sources.begin(), sources.end()});
  chunks.erase_from(
      std::remove_if(first, chunks.end(), [](const ChunkRecord& chunk) { return chunk.pages == 0; }));
  sources.clear();
  blob_copies.clear();
  return !shared->failure;
}

// Also makes sure that no reader will refuse the image for its index.
bool Writer::State::sort_index() {
  std::sort(chunks.begin(), chunks.end(), kByPlace);
  std::sort(extents.begin(), extents.end(), kByPlace);
  ExtentRecord* last = extents.begin();  // There is always the manifest's.
  for (const ExtentRecord& extent : std::span(last + 1, extents.end())) {
    const uint64_t last_end = last->address + last->size;
    if (extent.section != last->section || extent.address > last_end) {
      *++last = extent;
    } else if (extent.address == last_end) {
      last->size += extent.size;
    } else {
      return fail("two ranges of one section of the image overlap");
    }
  }
  extents.erase_from(last + 1);
  return (sections.size() <= kMaxSections && extents.size() <= kMaxExtents && chunks.size() <= kMaxChunks) ||
         fail("too many sections, ranges or chunks for one image");
}

template <class T>
bool Writer::State::write_table(const sys::MappedVector<T>& table, TableRecord& record) {
  const uint64_t size = table.size() * sizeof(T);
  record = {table.size(), hash_bytes(table.begin(), size)};
  totals.stored += size;
  return check_write(sys::write_at(file.fd(), table.begin(), size, totals.stored - size));
}

bool Writer::State::write_index() {
  totals.zero = totals.raw;
  for (const ChunkRecord& chunk : chunks) {
    totals.zero -= chunk.content_size();
    if (chunk.encoding == Encoding::inherited) totals.inherited += chunk.content_size();
  }
  totals.stored = header.index_offset = packer->end();
  sys::set_direct_io(file.fd(), false);
  return write_table(sections, header.sections) && write_table(extents, header.extents) &&
         write_table(chunks, header.chunks) &&
         check_write(ftruncate(file.fd(), totals.stored) == 0 ? 0 : errno);
}

// The stall ends only when the driver has given the device back, which may be after the data is written.
bool Writer::State::await_timing() {
  const auto waited = std::chrono::steady_clock::now() - requested;
  shared->written_us = std::chrono::duration_cast<std::chrono::microseconds>(waited).count();
  constexpr timespec kStep{0, 50'000'000};
  // A process that has called exec will never tell.
  constexpr int kMostSteps = 600;
  for (int step = 0; step < kMostSteps && getppid() == creator && !shared->timing_known; ++step) {
    if (step == 1 && !sync()) return false;
    sys::futex_wait(shared->timing_known, 0, &kStep);
  }
  header.timing = shared->full_timing();
  return true;
}

void Writer::State::choose_name() const {
  shared->name = name;
  if (!numbered) return;
  std::array<char, 20> digits{};
  const size_t count = std::to_chars(digits.begin(), digits.end(), header.sequence).ptr - digits.begin();
  char* end = shared->name.data() + std::string_view(name.data()).size();
  *end++ = '-';
  end = std::fill_n(end, kSequenceDigits - std::min(count, kSequenceDigits), '0');
  std::ranges::copy(kExtension, std::copy_n(digits.begin(), count, end));
}

bool Writer::State::publish() {
  for (;; ++header.sequence) {
    header.hash = header.computed_hash();
    if (!check_write(sys::write_at(file.fd(), &header, sizeof(header), 0)) || !sync()) return false;
    choose_name();
    const int failure = fault_at("image.publish") ? EIO : file.publish(shared->name.data());
    if (failure == 0) break;
    if (failure != EEXIST || !numbered) return fail("can't give the image its name", failure);
  }
  shared->sequence = header.sequence;
  shared->totals = totals;
  shared->committed = true;
  return true;
}

Result<Writer> Writer::create(const WriterOptions& options, const Manifest& manifest) {
  const std::string encoded = encode_manifest(manifest);
  if (encoded.size() > kMaxManifestBytes) return error("the image's manifest is too large");
  if (options.name.empty() || options.name.size() > NAME_MAX - (options.numbered ? kLongestSuffix : 0)) {
    return error("'{}' is too long or too short for an image's name", options.name);
  }
  void* memory = mmap(nullptr, State::bytes_for(options.base_chunks.size()), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return os_error("can't get memory to write the image");
  Writer writer(new (memory) State(options));
  State& state = *writer.state_;
  memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return os_error("can't get shared memory");
  state.shared = new (memory) Shared;
  if (const Status opened = state.file.open(options.folder); !opened) return opened.error();
  state.packer.emplace(state.file.fd(), options.compression, state.inherited, state.shared->failure);
  state.header.sequence = options.sequence;
  writer.add_blob(kManifestSection, encoded);
  return writer;
}

Writer::Writer(Writer&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}

Writer::~Writer() {
  if (!state_) return;
  const size_t bytes = State::bytes_for(state_->inherited.size());
  if (state_->shared != nullptr) munmap(state_->shared, sizeof(Shared));
  state_->~State();
  munmap(state_, bytes);
}

void Writer::add(std::string_view section, uint64_t address, const void* data, uint64_t size) noexcept {
  state_->add(section, address, size, {.position = reinterpret_cast<uintptr_t>(data)});
}

void Writer::add_file(std::string_view section, uint64_t address, int fd, uint64_t offset,
                      uint64_t size) noexcept {
  if (fd < 0) return abort("can't read a file that belongs in the image", EBADF);
  state_->add(section, address, size, {fd, offset});
}

void Writer::add_blob(std::string_view section, std::string_view bytes) noexcept {
  if (bytes.size() > kMaxBlobBytes) return abort("a record is too large for the image");
  const uint64_t offset = state_->blob_copies.size();
  if (!state_->blob_copies.append(std::span(bytes))) state_->out_of_memory();
  state_->add(section, 0, bytes.size(), {kBlobCopy, offset});
}

bool Writer::flush() noexcept { return state_->flush(); }

Result<Reader> Writer::read_back() {
  State& state = *state_;
  if (!state.flush() || !state.sort_index() || !state.sync()) return state.shared->failure.error();
  // Opened anew: a duplicate would share O_DIRECT with the writer.
  Result<Fd> file = open_file(fmt::format("/proc/thread-self/fd/{}", state.file.fd()), O_RDONLY);
  if (!file) return file.error();
  return Reader::open(Index{.path = fmt::format("{}/{}", state.folder.data(), state.name.data()),
                            .file = std::move(*file),
                            .file_size = state.packer->end(),
                            .sections = {state.sections.begin(), state.sections.end()},
                            .extents = {state.extents.begin(), state.extents.end()},
                            .chunks = {state.chunks.begin(), state.chunks.end()}},
                      {.any_owner = true, .high_descriptors = true});
}

void Writer::abort(std::string_view why, int os_error) noexcept {
  state_->fail(why, os_error);
  state_->file.discard();
}

bool Writer::commit() noexcept {
  State& state = *state_;
  if (state.flush() && state.sort_index() && state.write_index() && state.await_timing() && state.publish()) {
    return true;
  }
  // The process that would clean up may be gone.
  state.file.discard();
  return false;
}

void Writer::set_timing(const Timing& timing) noexcept {
  Shared& shared = *state_->shared;
  shared.timing = timing;
  shared.timing_known = 1;
  sys::futex_wake(shared.timing_known, 1);
}

Result<Written> Writer::outcome() const {
  const Shared& shared = *state_->shared;
  if (shared.failure) return shared.failure.error();
  if (!shared.committed) return error("the process that was writing the image ended before it was whole");
  return Written{fmt::format("{}/{}", state_->folder.data(), shared.name.data()), shared.sequence,
                 shared.totals, shared.full_timing()};
}

std::array<MemoryRange, 8> Writer::own_memory() const noexcept {
  const State& state = *state_;
  return {{{reinterpret_cast<uintptr_t>(state_), State::bytes_for(state.inherited.size())},
           {reinterpret_cast<uintptr_t>(state.shared), sizeof(Shared)},
           range_of(state.packer->memory()),
           range_of(state.sections),
           range_of(state.extents),
           range_of(state.chunks),
           range_of(state.sources),
           range_of(state.blob_copies)}};
}

std::array<int, 2> Writer::own_descriptors() const noexcept {
  return {state_->file.fd(), state_->file.folder_fd()};
}

}  // namespace hkc::image
