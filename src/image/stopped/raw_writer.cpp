#include "src/image/stopped/raw_writer.h"

#include <unistd.h>

#include <algorithm>
#include <new>
#include <tuple>

#include "src/image/stopped/packer.h"
#include "src/image/stopped/pending_file.h"
#include "src/sys/fault.h"
#include "src/sys/futex.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::image {
namespace {

// What a clone and the process that made the writer tell each other.
struct Shared {
  FirstFailure failure;
  sys::Futex timing_known{0};
  Timing timing;
  uint64_t written_us = 0;
  std::atomic<bool> is_committed{false};
  Committed image;

  Timing full_timing() const {
    Timing full = timing_known ? timing : Timing{};
    if (full.written_us == 0) full.written_us = written_us;
    return full;
  }
};

// In a Source: the position is an offset into the copies of blobs, which move as they grow.
constexpr int kBlobCopy = -2;

constexpr auto kByPlace = [](const auto& a, const auto& b) {
  return std::tie(a.section, a.address) < std::tie(b.section, b.address);
};

template <class T>
MemoryRange range_of(const sys::MappedVector<T>& mapping) {
  return {reinterpret_cast<uintptr_t>(mapping.data()), mapping.mapped_bytes()};
}

void* map_zeros(size_t bytes, int sharing) {
  const long at = sys::call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  return at < 0 ? nullptr : reinterpret_cast<void*>(at);
}

}  // namespace

// Lives in a mapping of its own, followed by the base's hashes, so that no snapshot holds it half-changed.
struct RawWriter::State {
  static size_t bytes_for(size_t hashes) { return round_up_to_page(sizeof(State) + hashes * sizeof(Hash)); }

  State(const WriterOptions& options, int64_t requested_ns)
      : inherited(reinterpret_cast<Hash*>(this + 1), options.base_chunks.size()),
        numbered(options.numbered),
        requested_ns(requested_ns),
        stem("{}/{}", options.folder, options.name),
        name_starts_at(options.folder.size() + 1) {
    std::ranges::copy(options.base_chunks, inherited.begin());
    std::ranges::sort(inherited);
    header.sequence = options.sequence;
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
  bool sync() const {
    return check_write(sys::fault_at("image.sync") ? EIO : fsync(file.fd()) == 0 ? 0 : errno);
  }
  bool await_timing();
  const char* choose_name() const;
  bool publish();

  std::span<Hash> inherited;
  const bool numbered;
  const int64_t requested_ns;
  const pid_t creator = sys::own_pid();
  const sys::FixedText<sizeof(Committed::path)> stem;
  const size_t name_starts_at;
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

std::optional<uint32_t> RawWriter::State::section_number(std::string_view section) {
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

bool RawWriter::State::add(std::string_view section, uint64_t address, uint64_t size, Source source) {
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

bool RawWriter::State::flush() {
  if (sys::fault_at("image.write")) check_write(ENOSPC);
  if (shared->failure || sources.empty()) return !shared->failure;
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
bool RawWriter::State::sort_index() {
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
bool RawWriter::State::write_table(const sys::MappedVector<T>& table, TableRecord& record) {
  const uint64_t size = table.size() * sizeof(T);
  record = {table.size(), hash_bytes(table.begin(), size)};
  totals.stored += size;
  return check_write(sys::write_at(file.fd(), table.begin(), size, totals.stored - size));
}

bool RawWriter::State::write_index() {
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
bool RawWriter::State::await_timing() {
  shared->written_us = (sys::kernel_clock(CLOCK_MONOTONIC) - requested_ns) / 1000;
  constexpr timespec kStep{0, 50'000'000};
  // A process that has called exec will never tell.
  constexpr int kMostSteps = 600;
  for (int step = 0; step < kMostSteps && sys::call(SYS_getppid) == creator && !shared->timing_known;
       ++step) {
    if (step == 1 && !sync()) return false;
    sys::futex_wait(shared->timing_known, 0, &kStep);
  }
  header.timing = shared->full_timing();
  return true;
}

// Leaves the whole path in `shared`, and returns its last part.
const char* RawWriter::State::choose_name() const {
  constexpr std::string_view kPadding = "000000";
  const sys::TextArgument number(header.sequence);
  const std::string_view zeros = kPadding.substr(std::min(number.view().size(), kPadding.size()));
  auto& path = shared->image.path;
  path = {};
  sys::format_into(std::span(path).first(path.size() - 1), numbered ? "{}-{}{}{}" : "{}",
                   {stem.view(), zeros, number, kExtension});
  return &path[name_starts_at];
}

bool RawWriter::State::publish() {
  for (;; ++header.sequence) {
    header.hash = header.computed_hash();
    if (!check_write(sys::write_at(file.fd(), &header, sizeof(header), 0)) || !sync()) return false;
    const int failure = sys::fault_at("image.publish") ? EIO : file.publish(choose_name());
    if (failure == 0) break;
    if (failure != EEXIST || !numbered) return fail("can't give the image its name", failure);
  }
  shared->image.sequence = header.sequence;
  shared->image.totals = totals;
  shared->is_committed = true;
  return true;
}

RawWriter::RawWriter(RawWriter&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}

RawWriter::~RawWriter() {
  if (state_ == nullptr) return;
  const size_t bytes = State::bytes_for(state_->inherited.size());
  if (state_->shared != nullptr) sys::call(SYS_munmap, state_->shared, sizeof(Shared));
  state_->~State();
  sys::call(SYS_munmap, state_, bytes);
}

bool RawWriter::map_state(const WriterOptions& options, int64_t requested_ns) {
  void* own = map_zeros(State::bytes_for(options.base_chunks.size()), MAP_PRIVATE);
  if (own == nullptr) return false;
  state_ = new (own) State(options, requested_ns);
  void* shared = map_zeros(sizeof(Shared), MAP_SHARED);
  if (shared != nullptr) state_->shared = new (shared) Shared;
  return shared != nullptr;
}

PendingFile& RawWriter::file() { return state_->file; }

void RawWriter::start(Compression compression) {
  state_->packer.emplace(state_->file.fd(), compression, state_->inherited, state_->shared->failure);
}

void RawWriter::add(std::string_view section, uint64_t address, const void* data, uint64_t size) noexcept {
  state_->add(section, address, size, {.position = reinterpret_cast<uintptr_t>(data)});
}

void RawWriter::add_file(std::string_view section, uint64_t address, int fd, uint64_t offset,
                         uint64_t size) noexcept {
  if (fd < 0) return abort("can't read a file that belongs in the image", EBADF);
  state_->add(section, address, size, {fd, offset});
}

void RawWriter::add_blob(std::string_view section, std::string_view bytes) noexcept {
  if (bytes.size() > kMaxBlobBytes) return abort("a record is too large for the image");
  const uint64_t offset = state_->blob_copies.size();
  if (!state_->blob_copies.append(std::span(bytes))) state_->out_of_memory();
  state_->add(section, 0, bytes.size(), {kBlobCopy, offset});
}

bool RawWriter::flush() noexcept { return state_->flush(); }

bool RawWriter::sync_tables(Tables& tables) {
  State& state = *state_;
  if (!state.flush() || !state.sort_index() || !state.sync()) return false;
  tables = {state.sections, state.extents, state.chunks, state.packer->end()};
  return true;
}

void RawWriter::abort(std::string_view why, int os_error) noexcept {
  state_->fail(why, os_error);
  state_->file.discard();
}

bool RawWriter::commit() noexcept {
  State& state = *state_;
  if (state.flush() && state.sort_index() && state.write_index() && state.await_timing() && state.publish()) {
    return true;
  }
  // The process that would clean up may be gone.
  state.file.discard();
  return false;
}

void RawWriter::set_timing(const Timing& timing) noexcept {
  Shared& shared = *state_->shared;
  shared.timing = timing;
  shared.timing_known = 1;
  sys::futex_wake(shared.timing_known, 1);
}

const Committed* RawWriter::committed() const noexcept {
  Shared& shared = *state_->shared;
  if (!shared.is_committed) return nullptr;
  shared.image.timing = shared.full_timing();
  return &shared.image;
}

const FirstFailure& RawWriter::failure() const { return state_->shared->failure; }

std::string_view RawWriter::stem() const { return state_->stem.view(); }

std::array<MemoryRange, 8> RawWriter::own_memory() const noexcept {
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

std::array<int, 2> RawWriter::own_descriptors() const noexcept {
  return {state_->file.fd(), state_->file.folder_fd()};
}

}  // namespace hkc::image
