#include "src/jobs/saved/ownership.h"

#include <unistd.h>

#include "src/base/log.h"
#include "src/host/records/files.h"
#include "src/host/records/kinds.h"
#include "src/host/records/process.h"

namespace hkc::jobs {
namespace {

// The file that the program was given as its standard input, if it still had that.
std::optional<std::string> input_in(const image::Reader& image) {
  namespace files = host::files;
  const Result<std::string> bytes = image.blob(host::kFilesSection);
  if (!bytes) return std::nullopt;
  const files::DecodedRecords decoded = files::decode_records(*bytes);
  for (const files::Description& each : decoded.records.descriptions) {
    if (each.kind != files::KindId::regular || each.fds.empty() || each.fds[0] != STDIN_FILENO) continue;
    const auto regular = files::decode<files::Regular>(each.state);
    const files::File& file = decoded.file(regular.file);
    if (regular.inherited && file.home == files::File::Home::named) return file.path;
  }
  return std::nullopt;
}

// An image of the first release, or of a program that was started with LD_PRELOAD, has no record of it.
Invocation infer_invocation(const image::Reader& image, const Claimant& claimant) {
  const image::Manifest& manifest = image.manifest();
  Invocation saved{.command = manifest.arguments, .place = {manifest.start_folder, manifest.image_folder}};
  if (claimant.invocation.input.value_or("").empty()) return saved;
  // The restart itself reports damage, and then looks for an older image.
  static_cast<void>(attempt([&] { saved.input = input_in(image); }));
  return saved;
}

}  // namespace

Status check_claim(const Claimant& claimant, const image::Reader& image) {
  return attempt([&] {
    const image::Manifest& manifest = image.manifest();
    const std::optional<Invocation> recorded = Invocation::from_text(manifest.invocation);
    const Invocation saved = recorded ? *recorded : infer_invocation(image, claimant);
    const bool same_command =
        recorded ? claimant.has_command_of(saved) : claimant.may_have_started(manifest.arguments);
    if (same_command && claimant.has_input_of(saved)) return;
    fail(error("{}the job {} is unfinished, and was started as [{}], not as [{}]",
               manifest.in_set() ? fmt::format("rank {} of ", manifest.rank) : "", printable(manifest.job),
               printable(saved.describe()), printable(claimant.invocation.describe()))
             .advise(
                 "go on with the first command, give this one another HKC_JOB, or start over with --fresh"));
  });
}

void warn_of_changed_programs(const image::Manifest& manifest, const std::string& image_folder) {
  const std::optional<Invocation> saved = Invocation::from_text(manifest.invocation);
  if (!saved) return;
  for (const std::string& path : changed_programs(*saved, image_folder)) {
    log_warning(
        "{} has changed since the job started, but the job goes on with what it had loaded; to start over "
        "with the new one, use hkc run --fresh",
        printable(path));
  }
}

}  // namespace hkc::jobs
