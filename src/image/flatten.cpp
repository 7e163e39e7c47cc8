#include "src/image/flatten.h"

#include <algorithm>
#include <filesystem>

#include "src/image/format.h"
#include "src/sys/mapped_vector.h"

namespace hkc::image {
namespace {

constexpr uint64_t kWindowBytes = 64 << 20;

// Moves one section through a buffer of bounded size.
class SectionCopy {
 public:
  SectionCopy(const Reader& source, Writer& writer, const Section& section, char* window)
      : source_(source), writer_(writer), section_(section), window_(window) {}

  void run(const std::function<void(uint64_t)>& on_copied) {
    writer_.add_blob(section_.name, "");
    for (Extent rest : section_.extents) {
      while (rest.size > 0) {
        // Cut where the writer would, so that the chunks stay the same.
        const uint64_t size = std::min(rest.size, kWindowBytes - rest.address % kWindowBytes);
        if (filled_ + size > kWindowBytes) on_copied(flush());
        parts_.push_back({rest.address, size, window_ + filled_});
        filled_ += size;
        rest = {rest.address + size, rest.size - size};
      }
    }
    on_copied(flush());
  }

 private:
  uint64_t flush() {
    source_.read(section_.name, parts_).value();
    for (const Target& part : parts_) writer_.add(section_.name, part.address, part.memory, part.size);
    if (!writer_.flush()) fail(writer_.outcome().error());
    parts_.clear();
    return std::exchange(filled_, 0);
  }

  const Reader& source_;
  Writer& writer_;
  const Section& section_;
  char* window_;
  std::vector<Target> parts_;
  uint64_t filled_ = 0;
};

}  // namespace

Result<Written> flatten(const Reader& source, const std::string& path, Compression compression,
                        const std::function<void(uint64_t, uint64_t)>& progress) {
  return attempt([&] {
    const std::filesystem::path out(path);
    if (std::filesystem::exists(out))
      fail(error("{} exists already", path).advise("an image never replaces a file"));
    Manifest manifest = source.manifest();
    manifest.base.reset();
    const WriterOptions options{.folder = out.has_parent_path() ? out.parent_path() : ".",
                                .name = out.filename(),
                                .sequence = source.sequence(),
                                .compression = compression};
    Writer writer = Writer::create(options, manifest).value();
    sys::MappedVector<char> window;
    if (!window.resize(kWindowBytes)) fail(with_os_error("can't get memory to copy the image", ENOMEM));
    uint64_t done = 0;
    for (const Section& section : source.sections()) {
      if (section.name == kManifestSection) continue;
      SectionCopy(source, writer, section, window.data()).run([&](uint64_t bytes) {
        if (progress) progress(done += bytes, source.totals().raw);
      });
    }
    writer.set_timing(source.timing());
    writer.commit();
    return writer.outcome().value();
  });
}

}  // namespace hkc::image
