#include "src/checkpoint/run.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "src/base/directory.h"
#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/base/version.h"
#include "src/checkpoint/leftovers.h"
#include "src/checkpoint/requests/channel.h"
#include "src/image/reader.h"
#include "src/jobs/name.h"
#include "src/store/levels/alone.h"
#include "src/store/listing.h"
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

store::Held held(const std::string& path, const image::Manifest& manifest, const image::Totals& totals) {
  return {fs::path(path).filename(), manifest.base ? manifest.base->name : "", totals.stored};
}

unsigned images_to_keep(const Plan& plan) {
  return plan.folder == settings().dir ? settings().keep : settings().local_keep.value_or(settings().keep);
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

void Run::place_alone(Plan& plan) const {
  // Past the images of an earlier life too, which this process has never heard of.
  plan.sequence = std::max(sequence_, store::last_sequence(settings(), stem_).value()) + 1;
  plan.folder =
      store::write_folder_alone(settings(), stem_, identity_.run, plan.sequence, plan.exiting).value();
  plan.run_lock = run_lock_path(settings().dir, identity_.run);
  if (images_to_keep(plan) != 0 || settings().max_bytes != 0) plan.earlier = earlier_images(plan.folder);
}

// The sequence is only this rank's proposal.
void Run::place_rank(Plan& plan) const {
  plan.folder = store::write_folder(settings(), plan.exiting).value();
  plan.stem = fmt::format("{}-r{:04}", stem_, identity_.rank);
  plan.sequence = std::max(sequence_, store::last_sequence(settings(), stem_).value()) + 1;
  // One each, or a restarted rank would take its peers for the old job.
  plan.run_lock = run_lock_path(settings().dir, fmt::format("{}-r{:04}", identity_.run, identity_.rank));
}

Result<Plan> Run::plan(bool exiting) const {
  return attempt([&] {
    Plan plan{.folder = settings().dir, .stem = stem_, .exiting = exiting, .manifest = identity_};
    fault_point("checkpoint.folder").value();
    if (const Status made = make_folder(plan.folder); !made) fail(made.error().advise(kFolderAdvice));
    identity_.ranks != 0 ? place_rank(plan) : place_alone(plan);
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

std::vector<store::Held> Run::earlier_images(const std::string& folder) const {
  std::vector<store::Held> images;
  for (const store::Listed& each : store::list_folder(folder, stem_ + "-").value()) {
    // A copy that the user made, under another name, is the user's.
    const bool ours = !each.damage && each.manifest.run == identity_.run &&
                      each.path.ends_with(fmt::format("/{}-{:06}.hkc", stem_, each.sequence));
    if (ours) images.push_back(held(each.path, each.manifest, each.totals));
  }
  return images;
}

Status Run::check(const Plan& plan, const image::Written& written) const {
  if (plan.manifest.base && access(last_.c_str(), F_OK) != 0) {
    unlink(written.path.c_str());
    return error("the delta's base {} was deleted meanwhile", last_).advise("ask again, for a full image");
  }
  if (sequence_ == 0) remove_stale_locks(settings().dir);
  if (identity_.ranks != 0 && written.sequence != plan.sequence) {
    unlink(written.path.c_str());
    return error("another job has taken the name of this rank's image")
        .advise("give one of them another HKC_DIR");
  }
  return {};
}

void Run::record(const Plan& plan, const image::Written& written) {
  sequence_ = written.sequence;
  last_ = written.path;
  deltas_ = plan.manifest.base ? deltas_ + 1 : 0;
  if (identity_.ranks != 0) return;
  if (!fault_at("checkpoint.retention"))
    delete_expired(plan, held(written.path, plan.manifest, written.totals));
  store::pass_on_alone(settings(), plan.manifest, written, origin_, plan.exiting);
}

std::string Run::hand_over(const Plan& plan, const image::Written& written) const {
  return store::hand_over(settings(), written.path, origin_, plan.exiting);
}

void Run::delete_expired(const Plan& plan, const store::Held& newest) {
  std::vector<store::Held> images{newest};
  images.insert(images.end(), plan.earlier.begin(), plan.earlier.end());
  const uint64_t room = settings().max_bytes;
  const store::Verdict verdict =
      store::apply_retention(images, {images_to_keep(plan), room, fs::path(origin_).filename()});
  for (const std::string& name : verdict.expired) {
    const std::string path = plan.folder + "/" + name;
    if (unlink(path.c_str()) == 0 || errno == ENOENT) {
      remove_tails(plan.folder, name);
      continue;
    }
    log_warning("{}", os_error("can't delete the old image {}", path).message());
    break;  // Its base must stay too.
  }
  if (room != 0 && verdict.kept_bytes > room && !std::exchange(warned_of_room_, true)) {
    log_warning("the images that must stay take {}, more than HKC_MAX_BYTES ({})",
                format_bytes(verdict.kept_bytes), format_bytes(room));
  }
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
