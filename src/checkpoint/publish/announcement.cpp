#include "src/checkpoint/publish/announcement.h"

#include "src/base/log.h"
#include "src/image/describe.h"
#include "src/jobs/journal.h"
#include "src/store/sets.h"
#include "src/store/store.h"

namespace hkc::checkpoint {
namespace {

void write_to_journal(const JournalNote& note, const store::Publication& publication) {
  const std::string& path = publication.image;
  const size_t name = path.rfind('/') + 1;
  const std::string stem = path.substr(name, path.rfind('-') + 1 - name);
  const jobs::Journal journal(publication.dir, note.journal);
  static_cast<void>(journal.note_saved(note.job, {note.run, stem, note.under_script}));
  if (note.program_to_warn_of.empty()) return;
  log_warning(
      "--resume will go on with {} alone, not with the script that started it; exec it there, or put "
      "'hkc run --resume' inside the script",
      note.program_to_warn_of);
}

}  // namespace

void publish(const Announcement& announcement, const group::Figures& figures) {
  if (!announcement.set_size) store::publish(announcement.publication);
  if (announcement.speaks) log_info("checkpoint saved: {}", describe_checkpoint(announcement, figures));
  if (announcement.speaks && announcement.is_delta && announcement.publication.exiting)
    log_info("it needs the images before it, so copy the whole folder, or make one file with 'hkc flatten'");
  if (announcement.note) write_to_journal(*announcement.note, announcement.publication);
}

std::string describe_checkpoint(const Announcement& announcement, const group::Figures& figures) {
  const std::string& path = announcement.publication.image;
  std::string text = path + " (";
  if (const std::optional<uint32_t> ranks = announcement.set_size) {
    const size_t name = path.rfind('/') + 1;
    text = fmt::format("{}{} ({} rank{}, ", path.substr(0, name), store::checkpoint_name(path.substr(name)),
                       *ranks, *ranks == 1 ? "" : "s");
  }
  text += fmt::format("{}{}, stall {}", announcement.is_delta ? "delta, " : "",
                      format_bytes(figures.stored_bytes),
                      image::describe_time(std::chrono::microseconds(figures.stall_us)));
  if (figures.ctas_finished + figures.ctas_in_flight + figures.ctas_unstarted != 0) {
    text += ", " + image::describe_ctas({.finished = figures.ctas_finished,
                                         .in_flight = figures.ctas_in_flight,
                                         .unstarted = figures.ctas_unstarted});
  }
  return text + ")";
}

}  // namespace hkc::checkpoint
