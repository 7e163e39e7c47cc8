// hkc verify: checks every byte of a checkpoint.
#include "src/base/log.h"
#include "src/base/progress.h"
#include "src/image/reader.h"
#include "src/store/folders.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"

namespace hkc::cli {
namespace {

Status verify_file(const std::string& path) {
  ProgressBar bar("verifying");
  // Nothing in it is run, so it may be anyone's.
  const image::ReaderOptions options{
      .any_owner = true, .progress = [&](uint64_t done, uint64_t total) { bar.update(done, total); }};
  return attempt([&] { image::Reader::open(path, options)->verify().value(); });
}

int verify_set(const store::ListedSet& set) {
  bool intact = true;
  for (const store::ListedImage& each : set.images) {
    const Status verified = verify_file(each.path);
    if (!verified) log_error("{}", printable(verified.error().message()));
    intact &= static_cast<bool>(verified);
  }
  const std::vector<uint32_t> missing = set.missing();
  // A node holds only its own ranks' images.
  const bool on_node = store::home_folder(set.path) != store::folder_of(set.path);
  if (!missing.empty() && !on_node) fail(error("{} lacks {}", set.path, store::describe_ranks(missing)));
  if (!intact) fail(error("{} is damaged", set.path));
  if (missing.empty()) {
    print("{}: ok, all {} ranks", set.path, set.checkpoint.ranks);
  } else {
    print("{}: ok, the {} of {} ranks that this node holds", set.path, set.images.size(),
          set.checkpoint.ranks);
  }
  return 0;
}

int verify(const Arguments& arguments) {
  const store::ListedSet set = store::find_set(arguments["IMAGE"]).value();
  if (set.is_set) return verify_set(set);
  verify_file(set.path).value();
  print("{}: ok", set.path);
  return 0;
}

}  // namespace

Command verify_command() {
  return {
      "verify",
      "Check every byte of an image or its whole set, and all that a delta takes from its bases",
      {{"IMAGE", "", "A .hkc file, a set's pattern, or a folder for its newest complete checkpoint", true}},
      verify};
}

}  // namespace hkc::cli
