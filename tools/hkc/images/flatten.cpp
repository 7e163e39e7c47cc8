// hkc flatten: makes one file of a chain of deltas.
#include "src/image/flatten.h"

#include "src/base/progress.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"

namespace hkc::cli {
namespace {

constexpr const char* kOutput = "-o,--output";

int flatten(const Arguments& arguments) {
  const Compression compression = load_settings(setting_variables())->compress;
  const image::Reader source =
      image::Reader::open(arguments["IMAGE"], {.any_owner = arguments.has("--any-owner")}).value();
  ProgressBar bar("flattening");
  const auto progress = [&](uint64_t done, uint64_t total) { bar.update(done, total); };
  image::flatten(source, arguments[kOutput], compression, progress).value();
  bar.clear();
  print_line(arguments[kOutput]);
  return 0;
}

}  // namespace

Command flatten_command() {
  return {"flatten",
          "Make one full image of a delta and its bases, compressed as HKC_COMPRESS says",
          {{"IMAGE", "", "A .hkc file", true},
           {kOutput, "OUT", "The new image; it never replaces a file", true},
           {"--any-owner", "", "Accept an image that another user owns or can write"}},
          flatten};
}

}  // namespace hkc::cli
