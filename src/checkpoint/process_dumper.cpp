#include "src/checkpoint/process_dumper.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "src/base/codec.h"
#include "src/base/directory.h"
#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/checkpoint/disk_advice.h"
#include "src/checkpoint/stopped/commit.h"
#include "src/group/refusal.h"
#include "src/jobs/steps/protocol.h"
#include "src/sys/time.h"

namespace hkc::checkpoint {
namespace {

// Why the folder that the setting names could not be made or written to. Changes nothing.
std::optional<Error> folder_blocker(const std::string& folder, std::string_view setting) {
  std::filesystem::path nearest = folder;
  while (eaccess((nearest / "").c_str(), W_OK | X_OK) != 0) {
    if (errno != ENOENT || !nearest.has_relative_path()) {
      return os_error("can't write to {}", folder)
          .advise(fmt::format("make that folder writable, or start the program with another {}", setting));
    }
    nearest = nearest.parent_path();
  }
  return std::nullopt;
}

// A write of this thread's to a closed stderr, or past the limit on file sizes, leaves a signal pending. The
// snapshot would take it for the app's, and the app would die of it.
void drop_own_write_signals() {
  constexpr uint64_t kSignals = 1ULL << (SIGPIPE - 1) | 1ULL << (SIGXFSZ - 1);
  constexpr timespec kNow{};
  siginfo_t info{};
  while (syscall(SYS_rt_sigtimedwait, &kSignals, &info, &kNow, sizeof(kSignals)) > 0) {
    // Sent from outside, to an app that has it blocked.
    if (info.si_pid != getpid()) return static_cast<void>(kill(getpid(), info.si_signo));
  }
}

void warn_of_missing_history(const std::string& folder, int code) {
  log_warning("{}; a restart from this image can cut back its open outputs, but undo nothing else",
              with_os_error("can't keep a file history in " + folder, code).what);
}

Error describe_flaw(Flaw flaw, const Draft& draft) {
  if (flaw == Flaw::name_is_taken)
    return error("another job has taken the name of this rank's image")
        .advise("give one of them another HKC_DIR");
  return error("the delta's base {}/{} was deleted meanwhile", draft.destination.folder,
               draft.manifest.base->name)
      .advise("ask again, for a full image");
}

}  // namespace

ProcessDumper::ProcessDumper(Run& run, JobPart& job, DumpObserver& observer)
    : run_(run), job_(job), observer_(observer) {
  install_prefix();  // Has it found before the program can change its directory.
}

std::vector<Error> ProcessDumper::blockers() const {
  std::vector<Error> found = host::blockers();
  if (auto blocker = folder_blocker(settings().dir, "HKC_DIR")) found.push_back(*blocker);
  if (settings().levels.local == 0) return found;
  if (auto blocker = folder_blocker(settings().local_dir, "HKC_LOCAL_DIR")) found.push_back(*blocker);
  return found;
}

void ProcessDumper::open(Draft& draft) {
  const bool hurry = draft.request.urgent && settings().compress.mode == Compression::Mode::fixed;
  // The writer makes its own copy, which stays out of the image.
  const std::vector<Hash> base_chunks = std::move(draft.base_chunks);
  const image::WriterOptions options{.folder = draft.destination.folder,
                                     .name = draft.destination.stem,
                                     .numbered = true,
                                     .sequence = draft.destination.sequence,
                                     .compression = hurry ? Compression{} : settings().compress,
                                     .base_chunks = base_chunks,
                                     .requested = draft.request.time};
  fault_point("checkpoint.open").value();
  Result<image::Writer> writer = image::Writer::create(options, draft.manifest);
  if (!writer) fail(with_disk_advice(writer.error()));
  draft.writer.emplace(std::move(*writer));
}

void ProcessDumper::capture(Draft& draft) {
  fault_point("checkpoint.snapshot").value();
  const std::optional<PreparedExit> exit =
      draft.request.exit ? std::optional(prepare_exit(draft)) : std::nullopt;
  StoppedSteps steps(draft, exit ? &*exit : nullptr);
  const host::files::EpochRequest epoch{run_.history_folder(),
                                        static_cast<uint64_t>(draft.manifest.created_ns), draft.request.exit};
  drop_own_write_signals();
  auto result = host::snapshot(*draft.writer, {.run_lock = draft.destination.run_lock,
                                               .epoch = epoch,
                                               .foreground = draft.request.exit,
                                               .hooks = &steps,
                                               .own_descriptors = draft.own_descriptors,
                                               .own_memory = draft.own_memory});
  draft.met_obstacle = !result && result.error().os_error == 0;
  auto snapshot = std::move(result).value();
  if (auto* taken = std::get_if<host::Taken>(&snapshot)) {
    taken_ = std::move(*taken);
    tried_to_commit_ = steps.tried_to_commit();
    return;
  }
  draft.restart = std::move(std::get<host::Restarted>(snapshot));
  if (const auto prefix = draft.restart->values.find(host::kPrefixKey); prefix != draft.restart->values.end())
    set_install_prefix(prefix->second);
  run_.restarted(draft);
  observer_.restarted(*draft.restart);
}

// A single image may yet get a higher number, so hkc-publish is told its path afterwards.
PreparedExit ProcessDumper::prepare_exit(const Draft& draft) const {
  const store::Destination& to = draft.destination;
  const Announcement told =
      announcement(draft, fmt::format("{}/{}-{:06}.hkc", to.folder, to.stem, to.sequence));
  const std::string publisher = install_prefix() + "/libexec/hkc/hkc-publish";
  const std::string warning = fmt::format(
      "the checkpoint is safe in {}, but {} has failed, so older images stay and the job's journal is not "
      "told; install hkc whole, with libexec beside lib",
      to.folder, publisher);
  return {.requested_ns =
              sys::kernel_clock(CLOCK_MONOTONIC) - static_cast<int64_t>(draft.request.elapsed_us()) * 1000,
          .publication = store::to_bytes(told.publication),
          .publisher = publisher,
          .announcement = to_hex(encode(told)),
          .warning = "hkc: warning: " + printable(warning) + "\n",
          .audience = observer_.audience()};
}

group::Figures ProcessDumper::commit(Draft& draft) {
  finish_writing(draft);
  const Result<image::Written> written = draft.writer->outcome();
  if (!written) fail(with_disk_advice(written.error()));
  if (const Flaw flaw = find_flaw(draft); flaw != Flaw::none) {
    store::discard(written->path);
    draft.base_is_damaged = flaw == Flaw::base_is_gone;
    fail(describe_flaw(flaw, draft));
  }
  const group::Vote sum = vote_to_commit(draft, &observer_);
  if (sum.refused()) fail(group::refusal_in(sum));
  return sum.figures;
}

void ProcessDumper::finish_writing(Draft& draft) {
  draft.timing.stall_us = draft.request.elapsed_us();
  draft.writer->set_timing(draft.timing);
  job_.captured(draft.manifest);
  host::Taken taken = std::move(taken_);
  if (taken.history_error != 0) warn_of_missing_history(run_.history_folder(), taken.history_error);
  if (taken.writer == 0) {
    if (!tried_to_commit_) draft.writer->commit();
    return;
  }
  while (!observer_.wait_for(taken.ended.get(), std::chrono::seconds(1))) {
    if (!observer_.is_in_the_way(draft)) continue;
    sys::call(SYS_kill, taken.writer, SIGKILL);
    taken.wait();
    fail(error("a notice has come, and this full image would take too long").advise("a delta follows"));
  }
  taken.wait();
}

void ProcessDumper::publish(Draft& draft, const group::Figures& figures) {
  image::Written written = draft.writer->outcome().value();
  const Announcement told = announcement(draft, written.path);
  run_.record(written);
  observer_.measured(draft, written.totals);
  written.timing.stall_us = figures.stall_us;
  job_.saved(draft.manifest, written.timing);
  draft.group.hand_over(store::to_bytes(told.publication));
  const Status published = attempt([&] { checkpoint::publish(told, figures); });
  observer_.saved(written.path, describe_checkpoint(told, figures));
  published.value();
}

Announcement ProcessDumper::announcement(const Draft& draft, const std::string& image) const {
  const image::Manifest& manifest = draft.manifest;
  return {.publication = run_.publication(image, draft.request.exit),
          .set_size = manifest.in_set() ? std::optional(manifest.ranks) : std::nullopt,
          .is_delta = manifest.base.has_value(),
          .speaks = manifest.rank == 0 && !jobs::steps::is_in_task(),
          .note = job_.note_for(manifest),
          .fault = settings().fault};
}

}  // namespace hkc::checkpoint
