#include "src/buffers/snapshots.h"

#include <unistd.h>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/base/version.h"
#include "src/jobs/journal.h"
#include "src/lossy/coder.h"
#include "src/lossy/section.h"
#include "src/sys/steps/names.h"

namespace hkc::buffers {
namespace {

void check_fits(const image::Reader& reader, const Buffer& buffer) {
  constexpr const char* kAdvice = "protect the same buffers as the run that took it, or use another HKC_JOB";
  const image::Section* section = reader.find(buffer.name());
  if (!section) fail(error("{} holds no buffer '{}'", reader.path(), buffer.name()).advise(kAdvice));
  if (const std::optional<lossy::StoredArray> stored = lossy::find_array(reader, *section)) {
    // The bound may differ: it is the one at the time of the snapshot that counts.
    const std::string wanted = buffer.lossy() ? buffer.lossy()->declaration() : "not lossy";
    if (wanted != stored->array.declaration()) {
      fail(error("the buffer '{}' is {}, but a lossy {} in {}", buffer.name(), wanted,
                 stored->array.declaration(), reader.path())
               .advise(kAdvice));
    }
  } else if (section->totals.raw != buffer.size()) {
    fail(error("the buffer '{}' has {} bytes, but {} in {}", buffer.name(), buffer.size(),
               section->totals.raw, reader.path())
             .advise(kAdvice));
  }
  buffer.check_writable();
}

Result<image::Reader> open_verified(const std::string& path) {
  Result<image::Reader> reader = image::Reader::open(path);
  if (!reader) return reader;
  if (const Status sound = reader->verify(); !sound) return sound.error();
  return reader;
}

}  // namespace

std::string Snapshots::job() const {
  const bool is_named = !settings().job.empty() && settings().job != inherited_job_;
  return !is_named ? default_job_ : jobs::job_name(settings().job, {}, "");
}

store::SnapshotFolder Snapshots::folder() const { return {settings().dir, job(), task_.rank}; }

void Snapshots::protect(const std::string& name, const Span& span) {
  constexpr size_t kLongestName = 47;
  if (name.empty() || name.size() > kLongestName)
    fail(error("a buffer's name must have 1 to {} bytes, unlike '{}'", kLongestName, name));
  if (span.size > UINTPTR_MAX - reinterpret_cast<uintptr_t>(span.start) || (span.size != 0 && !span.start))
    fail(error("the buffer '{}' has a null address, or an impossible size", name));
  // Now, and not when the first snapshot fails.
  if (span.lossy && !has_checked_coder_) lossy::check_coder();
  has_checked_coder_ |= span.lossy.has_value();
  spans_[name] = span;
}

void Snapshots::unprotect(const std::string& name) {
  if (spans_.erase(name) == 0) fail(error("no buffer '{}' is protected", name));
}

std::list<Buffer> Snapshots::find_buffers() const {
  if (spans_.empty()) fail(error("no buffer is protected").advise("call hkc_protect() first"));
  finish_current_work();
  std::list<Buffer> found;
  for (const auto& [name, span] : spans_) found.emplace_back(name, span);
  return found;
}

image::Written Snapshots::take() {
  const auto start = std::chrono::steady_clock::now();
  if (task_.count > 1 && !task_.launch_is_known) {
    fail(error("this launcher does not tell one start of the job from the next, so a set could mix the two")
             .advise(fmt::format("give all ranks one {} that differs at each start", jobs::kLaunchVariable)));
  }
  // No newer set can become whole without this rank, so all ranks find the same.
  if (!sequence_ || task_.count == 1) {
    const std::vector<store::SnapshotSet> sets = folder().whole_sets();
    sequence_ = sets.empty() ? 0 : sets.front().sequence;
  }
  const store::SnapshotSet set{++*sequence_, task_.count, task_.launch};
  const std::list<Buffer> found = find_buffers();
  make_folder(settings().dir).value();
  const image::WriterOptions options{.folder = settings().dir,
                                     .name = folder().name(set),
                                     .sequence = set.sequence,
                                     .compression = settings().compress,
                                     .requested = start};
  const image::Manifest manifest{.job = job(),
                                 .program = program_invocation_name,
                                 .pid = getpid(),
                                 .host = jobs::host_name(),
                                 .version = version(),
                                 .created_ns = jobs::unix_time_ms() * 1'000'000};
  image::Writer writer = image::Writer::create(options, manifest).value();
  // Device buffers first, since the wait for their contexts also ends any copy into a host buffer.
  std::vector<char> staging;
  for (const bool on_device : {true, false}) {
    for (const Buffer& buffer : found) {
      if (buffer.on_device() == on_device) buffer.save(writer, staging);
    }
  }
  writer.flush();
  const uint64_t took_us = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  writer.set_timing({.stall_us = took_us, .written_us = took_us});
  writer.commit();
  image::Written written = writer.outcome().value();
  if (const Status tidied = attempt([&] { folder().delete_expired(settings().keep); }); !tidied)
    log_warning("{}", tidied.error().message());
  const bool is_first =
      jobs::environment_value(jobs::kRunVariable).starts_with(fmt::format("{}:", getpid())) &&
      jobs::environment_value(sys::kTaskVariable).empty();
  if (task_.rank == 0)
    static_cast<void>(jobs::Journal(settings().dir, settings().job).note_snapshot(!is_first));
  return written;
}

bool Snapshots::recover() {
  const std::list<Buffer> found = find_buffers();
  const std::vector<store::SnapshotSet> sets = folder().whole_sets();
  for (const store::SnapshotSet& set : sets) {
    if (set.ranks != task_.count) {
      fail(error("the job's newest snapshot is of {} ranks, not {}", set.ranks, task_.count)
               .advise("start as many, or use another HKC_JOB"));
    }
    const Result<image::Reader> reader = open_verified(folder().path(set));
    // The other ranks would not follow this one back.
    if (!reader && set.ranks > 1)
      fail(reader.error().advise("delete it, and all ranks go back to the set before"));
    if (!reader) {
      log_warning("passing over {}", reader.error().message());
      continue;
    }
    for (const Buffer& buffer : found) check_fits(*reader, buffer);
    std::vector<char> staging;
    for (const bool on_device : {true, false}) {
      for (const Buffer& buffer : found) {
        if (buffer.on_device() == on_device) buffer.load(*reader, staging);
      }
    }
    if (task_.rank == 0) log_info("recovered from {}", reader->path());
    return true;
  }
  if (!sets.empty())
    fail(error("none of the job's snapshots can be read").advise("delete them to start afresh"));
  if (task_.rank == 0 && !folder().is_empty())
    log_warning("the job has snapshots, but no set is whole; starting afresh");
  return false;
}

void Snapshots::discard() {
  folder().delete_all();
  // Or a program that always fails after this would seem to make progress each time.
  if (task_.rank == 0) static_cast<void>(jobs::Journal(settings().dir, settings().job).note_discard());
}

}  // namespace hkc::buffers
