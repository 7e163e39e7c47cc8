#include "src/store/levels/streams.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/base/fault.h"
#include "src/image/index.h"
#include "src/image/reader.h"
#include "src/sys/io.h"

namespace hkc::store {
namespace {

using image::ChunkRecord;
using image::kPage;

// Larger files go past the page cache: that saves a copy, and the app's memory.
constexpr uint64_t kDirectBytes = 32 << 20;

bool is_intact(const ChunkRecord& chunk, const char* bytes) {
  const Hash hash = hash_bytes(bytes, chunk.stored_size);
  return (chunk.encoding == image::Encoding::zstd ? hash.low == chunk.checksum : hash == chunk.hash) &&
         sys::is_zero(bytes + chunk.stored_size, chunk.padding);
}

}  // namespace

Source::Source(std::string path, Fd file)
    : path_(std::move(path)), file_(std::move(file)), size_(lseek(file_.get(), 0, SEEK_END)) {
  sys::set_direct_io(file_.get(), size_ >= kDirectBytes);
}

Source Source::image(const std::string& path, const Hash& id, bool any_owner) {
  Result<image::Index> index = image::read_index(path, any_owner);
  if (!index) fail(index.error().within(path));
  if (index->header.chunks.hash != id) fail(error("{} is another image now", path));
  Source source(path, std::move(index->file));
  source.chunks_ = std::move(index->chunks);
  std::erase_if(source.chunks_, [](const ChunkRecord& chunk) { return chunk.stored_size == 0; });
  std::ranges::sort(source.chunks_, {}, &ChunkRecord::offset);
  return source;
}

Source Source::parity(const std::string& path) { return {path, open_file(path, O_RDONLY).value()}; }

Stream::Stream(const Source& source, uint64_t offset, uint64_t size, uint64_t block, std::optional<Hash> hash)
    : source_(source),
      end_(offset + size),
      block_(block),
      expected_(hash),
      start_(offset),
      unchecked_(std::ranges::lower_bound(source.chunks_, offset, {}, &ChunkRecord::offset)) {
  if (!buffer_.resize(block + image::kChunkBytes + 2 * kPage))
    fail(with_os_error("can't get memory for a copy", ENOMEM));
}

void Stream::fill(uint64_t end) {
  while (start_ + held_ < end) {
    const int fd = source_.file_.get();
    const uint64_t size = image::round_up_to_page(end) - start_ - held_;
    ssize_t got = pread(fd, buffer_.data() + held_, size, start_ + held_);
    // The file system may want more alignment for direct I/O than a page.
    if (got < 0 && errno == EINVAL && sys::set_direct_io(fd, false))
      got = pread(fd, buffer_.data() + held_, size, start_ + held_);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail(os_error("can't read {}", source_.path_));
    if (got == 0) fail(error("{}: it is cut short", source_.path_));
    held_ += got;
  }
}

// A chunk is checked, whole, with the block in which it starts.
std::span<char> Stream::next() {
  std::memmove(buffer_.data(), buffer_.data() + given_, held_ - given_);
  start_ += given_;
  held_ -= given_;
  given_ = std::min(block_, end_ - start_);
  const auto last =
      std::ranges::lower_bound(unchecked_, source_.chunks_.end(), start_ + given_, {}, &ChunkRecord::offset);
  fill(std::max(start_ + given_, last == unchecked_ ? 0 : std::prev(last)->file_end()));
  for (; unchecked_ != last; ++unchecked_) {
    if (!is_intact(*unchecked_, buffer_.data() + (unchecked_->offset - start_)))
      fail(error("{}: damaged image: the chunk at byte {} fails its checksum", source_.path_,
                 unchecked_->offset));
  }
  if (expected_) {
    hash_ = extend_hash(hash_, buffer_.data(), given_);
    if (start_ + given_ == end_ && hash_ != *expected_)
      fail(error("{}: damaged parity: it fails its checksum", source_.path_));
  }
  return {buffer_.data(), given_};
}

Sink::Sink(const std::string& folder, const std::string& name, uint64_t size)
    : name_(name), path_(folder + "/" + name) {
  file_.open(folder).value();
  direct_ = size >= kDirectBytes && sys::set_direct_io(file_.fd(), true);
}

void Sink::write(uint64_t offset, const char* data, uint64_t size) {
  fault_point("levels.write").value();
  const bool aligned = (offset | size | reinterpret_cast<uintptr_t>(data)) % kPage == 0;
  if (direct_ && !aligned) sys::set_direct_io(file_.fd(), false);
  int failure = sys::write_at(file_.fd(), data, size, offset);
  if (failure == EINVAL && std::exchange(direct_, false) && sys::set_direct_io(file_.fd(), false))
    failure = sys::write_at(file_.fd(), data, size, offset);
  if (failure != 0) fail(with_os_error(fmt::format("can't write {}", path_), failure));
  if (direct_ && !aligned) sys::set_direct_io(file_.fd(), true);
}

bool Sink::publish(bool replace) {
  fault_point("levels.publish").value();
  if (fsync(file_.fd()) != 0) fail(os_error("can't sync {}", path_));
  if (replace) unlinkat(file_.folder_fd(), name_.c_str(), 0);
  const int failure = file_.publish(name_.c_str());
  if (failure != 0 && (failure != EEXIST || replace))
    fail(with_os_error(fmt::format("can't name {}", path_), failure));
  return failure == 0;
}

void verify_image(const std::string& path, const Hash& id) {
  // A Reader works on every core, but needs the bases.
  const image::Reader reader = image::Reader::open(path, {.any_owner = true, .open_bases = false}).value();
  if (reader.id() == id && !reader.manifest().base) return reader.verify().value();
  const Source source = Source::image(path, id);
  Stream stream(source, 0, source.size(), 8 * kBlockBytes);
  for (uint64_t done = 0; done < source.size();) done += stream.next().size();
}

}  // namespace hkc::store
