#include "src/checkpoint/notice/grace_keeper.h"

#include <algorithm>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/checkpoint/job_size.h"
#include "src/image/describe.h"

namespace hkc::checkpoint {
namespace {

using FloatSeconds = std::chrono::duration<double>;

double grace_seconds() { return FloatSeconds(settings().grace).count(); }
double seconds_at(GraceKeeper::Clock::time_point time) {
  return FloatSeconds(time.time_since_epoch()).count();
}

}  // namespace

void GraceKeeper::start() {
  grace_.start(seconds_at(Clock::now()));
  next_look_ = not_before_ = {};
  has_warned_ = false;
}

void GraceKeeper::look() {
  const Clock::time_point start = Clock::now();
  if (grace_seconds() == 0 || start < next_look_) return;
  const uint64_t size = likely_job_bytes();
  growth_ = size - std::min(size, size_when_saved_);
  // It takes at most 1% of a core.
  next_look_ = start + std::max<Clock::duration>(std::chrono::seconds(1), 100 * (Clock::now() - start));
}

void GraceKeeper::saved(const Draft& draft, const image::Totals& totals) {
  if (grace_seconds() == 0) return;
  const uint64_t content = totals.raw - totals.zero;
  grace_.measured({.began = seconds_at(draft.request.time),
                   .seconds = draft.request.elapsed_us() / 1e6,
                   .bytes = static_cast<double>(content),
                   .changed = static_cast<double>(content - totals.inherited),
                   .is_delta = draft.manifest.base.has_value()});
  size_when_saved_ = likely_job_bytes();
  growth_ = 0;
  const std::optional<double> too_long = plan().too_long;
  if (!too_long || std::exchange(has_warned_, true)) return;
  log_warning(
      "a notice of {} is too short for this job: its {} take {} to save, and more checkpoints would not "
      "shorten "
      "that enough; give it a faster HKC_DIR, or limit the loss with HKC_INTERVAL",
      image::describe_time(settings().grace), format_bytes(content),
      image::describe_time(std::chrono::ceil<std::chrono::microseconds>(FloatSeconds(*too_long))));
}

void GraceKeeper::tried() {
  if (due() <= Clock::now())
    not_before_ = Clock::now() + std::max<Clock::duration>(settings().grace / 2, std::chrono::seconds(1));
}

GraceKeeper::Clock::time_point GraceKeeper::due() const {
  const std::optional<double> due = plan().due;
  if (!due) return Clock::time_point::max();
  return std::max(not_before_, Clock::time_point(std::chrono::ceil<Clock::duration>(FloatSeconds(*due))));
}

bool GraceKeeper::is_in_the_way(const Draft& draft) const {
  return grace_seconds() != 0 && !draft.manifest.base && draft.has_earlier_image &&
         !draft.manifest.in_set() && settings().exit_image == ExitImage::delta &&
         grace_.is_in_the_way(grace_seconds(), draft.request.elapsed_us() / 1e6);
}

Grace::Plan GraceKeeper::plan() const {
  return grace_seconds() == 0 ? Grace::Plan{} : grace_.plan(grace_seconds(), static_cast<double>(growth_));
}

}  // namespace hkc::checkpoint
