#include "src/image/writer.h"

#include <fcntl.h>

#include "src/image/index.h"
#include "src/image/reader.h"
#include "src/image/stopped/parallel.h"
#include "src/image/stopped/pending_file.h"
#include "src/sys/time.h"

namespace hkc::image {

Result<Writer> Writer::create(const WriterOptions& options, const Manifest& manifest) {
  constexpr size_t kLongestSuffix = 32;
  const std::string encoded = encode_manifest(manifest);
  if (encoded.size() > kMaxManifestBytes) return error("the image's manifest is too large");
  if (options.name.empty() || options.name.size() > NAME_MAX - (options.numbered ? kLongestSuffix : 0)) {
    return error("'{}' is too long or too short for an image's name", options.name);
  }
  const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - options.requested;
  Writer writer;
  if (!writer.map_state(options, sys::kernel_clock(CLOCK_MONOTONIC) - waited.count()))
    return with_os_error("can't get memory to write the image", ENOMEM);
  if (const Status opened = writer.file().open(options.folder); !opened) return opened.error();
  writer.start(options.compression);
  writer.add_blob(kManifestSection, encoded);
  return writer;
}

Result<Reader> Writer::read_back() {
  Tables tables;
  if (!sync_tables(tables)) return failure().error();
  // Opened anew: a duplicate would share O_DIRECT with the writer.
  Result<Fd> opened = open_file(fmt::format("/proc/thread-self/fd/{}", file().fd()), O_RDONLY);
  if (!opened) return opened.error();
  return Reader::open(Index{.path = std::string(stem()),
                            .file = std::move(*opened),
                            .file_size = tables.file_size,
                            .sections = {tables.sections.begin(), tables.sections.end()},
                            .extents = {tables.extents.begin(), tables.extents.end()},
                            .chunks = {tables.chunks.begin(), tables.chunks.end()}},
                      {.any_owner = true, .high_descriptors = true});
}

Result<Written> Writer::outcome() const {
  if (failure()) return failure().error();
  const Committed* image = committed();
  if (image == nullptr) return error("the process that was writing the image ended before it was whole");
  return Written{image->path.data(), image->sequence, image->totals, image->timing};
}

}  // namespace hkc::image
