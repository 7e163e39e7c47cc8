#include "src/host/records/files.h"

#include <array>
#include <cstring>
#include <limits>
#include <set>

namespace hkc::host::files {
namespace {

constexpr int kHighestFd = 1 << 30;

void validate_descriptions(const Records& records) {
  std::set<int> taken;
  for (const Description& description : records.descriptions) {
    require_sound(!description.fds.empty());
    for (const int fd : description.fds) require_sound(fd >= 0 && fd < kHighestFd && taken.insert(fd).second);
  }
}

void validate_runs(const DecodedRecords& decoded, const std::vector<Run>& runs, uint64_t size) {
  require_sound(size <= std::numeric_limits<int64_t>::max());
  for (const Run& run : runs)
    require_sound(run.position <= size && decoded.bytes(run.data).size() <= size - run.position);
}

void validate_files(const DecodedRecords& decoded) {
  for (const File& file : decoded.records.files) {
    if (file.home > File::Home::memfd) fail_as_too_new(kRecordsSubject);
    require_sound(file.home == File::Home::named || file.copied);
    validate_runs(decoded, file.runs, file.size);
  }
  for (const Carried& carried : decoded.records.carried) {
    require_sound(carried.path.starts_with('/'));
    validate_runs(decoded, carried.runs, carried.size);
  }
  for (const MappedFile& mapped : decoded.records.mapped) decoded.file(mapped.file);
}

}  // namespace

std::string_view DecodedRecords::bytes(const Blob& blob) const {
  require_sound(blob.offset <= blobs.size() && blob.size <= blobs.size() - blob.offset);
  return blobs.substr(blob.offset, blob.size);
}

const File& DecodedRecords::file(uint32_t index) const {
  require_sound(index < records.files.size());
  return records.files[index];
}

DecodedRecords decode_records(std::string_view bytes) {
  Trailer trailer{};
  require_sound(bytes.size() >= sizeof trailer);
  bytes.remove_suffix(sizeof trailer);
  std::memcpy(&trailer, bytes.end(), sizeof trailer);
  require_sound(trailer.version != 0 && trailer.size <= bytes.size());
  if (trailer.version > kFilesVersion) fail_as_too_new(kRecordsSubject);

  const size_t blobs = bytes.size() - trailer.size;
  DecodedRecords decoded{decode<Records>(bytes.substr(blobs)), bytes.substr(0, blobs), trailer.version};
  validate_descriptions(decoded.records);
  validate_files(decoded);
  return decoded;
}

}  // namespace hkc::host::files
