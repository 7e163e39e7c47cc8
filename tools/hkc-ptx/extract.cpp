#include <filesystem>

#include "ptx-inject/fatbin/select.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/progress.h"
#include "tools/hkc-ptx/input.h"

namespace hkc::ptx::tool {
namespace {

// Writes STEM.N.sm_80.ptx, counting N from 1.
class Extractor {
 public:
  explicit Extractor(const Request& request)
      : folder_(request.folder), stem_(std::filesystem::path(request.input).stem()) {}

  void write(Target target, std::string_view text) {
    std::error_code problem;
    if (listing_.empty()) std::filesystem::create_directories(folder_, problem);
    if (problem) fail(with_os_error("can't make the folder " + folder_.string(), problem.value()));
    const std::string path = folder_ / fmt::format("{}.{}.{}.ptx", stem_, ++written_, target.name());
    write_file(path, text).value();
    listing_ += printable(path) + '\n';
  }

  const std::string& listing() const { return listing_; }

 private:
  std::filesystem::path folder_;
  std::string stem_;
  size_t written_ = 0;
  std::string listing_;
};

// These return what they could not read.
std::vector<Error> extract_all(const CodeFile& file, const Request& request, Extractor& extractor) {
  const std::vector<const Entry*> entries = ptx_entries(file.images);
  uint64_t total = 0;
  for (const Entry* entry : entries) total += entry->payload.size();
  uint64_t done = 0;
  ProgressBar bar("extracting");
  std::vector<Error> errors;
  for (const Entry* entry : entries) {
    const Result<std::string> text = unpack(*entry);
    text ? extractor.write(entry->target, *text) : errors.push_back(text.error());
    bar.update(done += entry->payload.size(), total);
  }
  for (const CodeImage& image : file.images) {
    if (!ptx_entries({image}).empty()) continue;
    const auto inside_cubin = select_ptx(image, device_for(image, request), Choice::newest_ptx);
    if (inside_cubin) extractor.write(inside_cubin->front().target, inside_cubin->front().text);
  }
  return errors;
}

std::vector<Error> extract_for_device(const CodeFile& file, unsigned sm, Extractor& extractor) {
  std::vector<Error> errors;
  ProgressBar bar("extracting");
  for (const CodeImage& image : file.images) {
    const auto sources = select_ptx(image, sm, Choice::newest_ptx);
    if (sources) {
      for (const Source& source : *sources) extractor.write(source.target, source.text);
    } else if (sources.error().advice.empty()) {
      errors.push_back(sources.error());
    }
    bar.update(0, 0);
  }
  return errors;
}

}  // namespace

int extract(const Request& request) {
  const CodeFile file = open_input(request);
  Extractor extractor(request);
  std::vector<Error> errors =
      request.sm ? extract_for_device(file, *request.sm, extractor) : extract_all(file, request, extractor);
  if (errors.empty() && extractor.listing().empty()) {
    const CodeImage& image = file.images.front();
    errors.push_back(select_ptx(image, device_for(image, request), Choice::newest_ptx).error());
  }
  write_output(extractor.listing());
  return report_errors(errors, request);
}

}  // namespace hkc::ptx::tool
