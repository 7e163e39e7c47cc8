#include "src/checkpoint/requests/rehearsal.h"

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/image/reader.h"

namespace hkc::checkpoint {
namespace {

// Long enough for a program to have opened its files, or launched a kernel.
constexpr std::chrono::seconds kDelay{1};
constexpr std::chrono::seconds kWrapperPatience{60};

}  // namespace

Rehearsal::Rehearsal() : wanted_(settings().rehearse), owed_(wanted_) {
  if (wanted_) deadline_ = start_ + kDelay;
}

bool Rehearsal::take_if_due(bool uses_cuda, bool may_be_wrapper) {
  const Clock::time_point now = Clock::now();
  if (wanted_ && uses_cuda && !std::exchange(saw_cuda_, true)) deadline_ = now + kDelay;
  if (now < deadline_) return false;
  owed_ = false;
  const bool postponed = may_be_wrapper && now < start_ + kWrapperPatience;
  deadline_ = postponed ? now + kDelay : Clock::time_point::max();
  return !postponed;
}

void Rehearsal::check(const std::string& image) {
  const Status verified = attempt([&] { image::Reader::open(image, {.any_owner = true})->verify().value(); });
  if (verified) {
    log_info("rehearsal passed: the image reads back whole");
  } else {
    log_error("rehearsal failed: {}", verified.error().message());
  }
}

void Rehearsal::report_if_missed() const {
  if (owed_) log_warning("the program ended before its rehearsal was due");
}

}  // namespace hkc::checkpoint
