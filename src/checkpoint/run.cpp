#include "src/checkpoint/run.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "src/base/fault.h"
#include "src/base/version.h"
#include "src/checkpoint/requests/channel.h"
#include "src/image/reader.h"
#include "src/jobs/name.h"
#include "src/store/store.h"

namespace hkc::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolderAdvice = "make that folder writable, or start the program with another HKC_DIR";

std::string new_uuid() {
  const std::string key = random_key();
  return fmt::format("{}-{}-4{}-8{}-{}", key.substr(0, 8), key.substr(8, 4), key.substr(13, 3),
                     key.substr(17, 3), key.substr(20));
}

}  // namespace

Status check_folder(const std::string& folder) {
  fs::path nearest = folder;
  while (access((nearest / "").c_str(), W_OK | X_OK) != 0) {
    if (errno != ENOENT || !nearest.has_relative_path())
      return os_error("can't write to {}", folder).advise(kFolderAdvice);
    nearest = nearest.parent_path();
  }
  return {};
}

Run::Run() : stem_(fmt::format("{}-{}", jobs::plain_name(program_invocation_short_name), getpid())) {
  std::error_code ignored;
  identity_ = {.run = new_uuid(),
               .program = fs::read_symlink("/proc/self/exe", ignored),
               .arguments = jobs::own_command_line(),
               .version = version()};
}

void Run::join(const std::string& run, const std::string& stem, uint32_t rank, uint32_t ranks) {
  identity_.run = run;
  identity_.rank = rank;
  identity_.ranks = ranks;
  stem_ = stem;
  last_.clear();
}

Result<Plan> Run::plan(bool exiting) const {
  return attempt([&] {
    fault_point("checkpoint.folder").value();
    const store::RunId id{identity_.run, stem_,
                          identity_.in_set() ? std::optional(identity_.rank) : std::nullopt};
    const store::Destination to = store::next_destination(settings(), id, sequence_, exiting).value();
    Plan plan{to.folder, to.stem, to.sequence, exiting, to.run_lock, identity_};
    plan.manifest.pid = getpid();
    plan.manifest.host = jobs::host_name();
    plan.manifest.job =
        plan.manifest.ranks != 0 ? settings().job : jobs::own_job_name(settings().job, jobs::this_task());
    plan.manifest.created_ns =
        std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    choose_base(plan);
    return plan;
  });
}

// With any doubt about the last image or its own bases, the next one is full.
void Run::choose_base(Plan& plan) const {
  if (last_.empty() || deltas_ >= settings().incremental) return;
  if (std::error_code failed; !fs::equivalent(fs::path(last_).parent_path(), plan.folder, failed)) return;
  const Result<image::Reader> base = image::Reader::open(last_, {.any_owner = true});
  if (!base || base->manifest().run != identity_.run) return;
  plan.manifest.base = {fs::path(last_).filename(), base->id()};
  plan.base_chunks = base->chunk_hashes();
}

Status Run::check(const Plan& plan, const image::Written& written) const {
  if (plan.manifest.base && access(last_.c_str(), F_OK) != 0) {
    store::discard(written.path);
    return error("the delta's base {} was deleted meanwhile", last_).advise("ask again, for a full image");
  }
  if (identity_.ranks != 0 && written.sequence != plan.sequence) {
    store::discard(written.path);
    return error("another job has taken the name of this rank's image")
        .advise("give one of them another HKC_DIR");
  }
  return {};
}

store::Publication Run::record(const Plan& plan, const image::Written& written) {
  const bool first = std::exchange(sequence_, written.sequence) == 0;
  last_ = written.path;
  deltas_ = plan.manifest.base ? deltas_ + 1 : 0;
  return store::publication_of(settings(), written.path, origin_, plan.exiting, first);
}

void Run::restarted(const Plan& plan, const std::string& image) {
  std::error_code failed;
  origin_ = fs::canonical(image, failed);
  if (failed) origin_ = image;
  ++identity_.generation;
  sequence_ = plan.sequence;
  last_.clear();
}

}  // namespace hkc::checkpoint
