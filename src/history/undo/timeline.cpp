#include "src/history/undo/timeline.h"
#include "src/history/recorder/lookup/places.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "src/base/codec.h"
#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/size_limit.h"
#include "src/history/format/frames.h"
#include "src/history/undo/paths.h"
#include "src/history/unseen/listing/leftovers.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

[[noreturn]] void fail_as_damaged(const std::string& path, std::string_view how) {
  fail(
      error("the file history {} {}, so the program's changes to files can't be undone", printable(path), how)
          .advise("put back a good copy of it"));
}

// Whoever can write a history can make a restart write any of this user's files.
void require_ours(const std::string& path, const struct stat& status) {
  if (status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return;
  fail(error("the file history {} belongs to another user, or others can write to it", printable(path))
           .advise("restart as its owner; if you trust it, make it yours alone with chown and chmod go-w"));
}

std::vector<uint64_t> list_epochs(const std::string& folder) {
  std::vector<uint64_t> epochs;
  for (const std::string& name : list_directory(folder).value()) {
    const uint64_t number = sys::to_number(name);
    if (name != std::to_string(number)) continue;
    if (access(log_of(folder, number).c_str(), F_OK) == 0 || errno != ENOENT) epochs.push_back(number);
  }
  std::ranges::sort(epochs);
  return epochs;
}

// A writer that dies leaves half a frame at the end of the log. Damage has good frames after it.
bool has_frame_after(std::string_view log, uint64_t offset) {
  for (uint64_t at = offset + 1; at + sizeof(FrameHeader) < log.size(); ++at) {
    FrameHeader header;
    std::memcpy(static_cast<void*>(&header), log.data() + at, sizeof header);
    if (header.record_bytes == 0 || header.record_bytes > 3 * PATH_MAX) continue;
    const std::optional<RecordView> record = view_record(log.substr(at + sizeof header, header.record_bytes));
    if (record && (record->path.empty() || record->path.starts_with('/')) && frame_at(log, at)) return true;
  }
  return false;
}

// The tally files of one epoch.
class Tallies {
 public:
  explicit Tallies(std::string epoch_folder) : folder_(std::move(epoch_folder)) {}

  Writes find(const std::string& id, uint64_t index) {
    static const std::string boot = read_file("/proc/sys/kernel/random/boot_id").value().substr(0, kBootId);
    const auto [file, is_new] = files_.try_emplace(id);
    if (is_new) {
      if (Result<std::string> bytes =
              read_within(folder_ + "/tally." + id, {1 << 30, "a tally of a file history"}))
        file->second = std::move(*bytes);
    }
    Writes writes{.writer = hash_bytes(id).low};
    if (index >= file->second.size() / sizeof(Tally)) return writes;
    std::memcpy(static_cast<void*>(&writes.tally), file->second.data() + index * sizeof(Tally),
                sizeof(Tally));
    writes.may_be_stale = !id.starts_with(boot);
    return writes;
  }

 private:
  static constexpr size_t kBootId = 36;

  std::string folder_;
  std::map<std::string, std::string> files_;
};

bool names_kept_file(const Record& record) {
  if (record.other.empty() || record.other.starts_with('/')) return false;
  return record.action == Action::overwritten ||
         (record.action == Action::removed && S_ISREG(record.before.mode));
}

bool names_tally(const Record& record) {
  return record.action == Action::tallied || record.action == Action::held ||
         (record.action == Action::created && !record.other.empty() && !record.other.starts_with('/'));
}

bool other_is_path(const Record& record) {
  const bool is_link =
      (record.action == Action::removed || record.action == Action::touched) && S_ISLNK(record.before.mode);
  return record.other.starts_with('/') && !is_link && record.action != Action::began &&
         record.action != Action::lost;
}

// Each restart may have found the job's files somewhere else, and its `moved` records say where. They lead
// from the paths that follow back to those of its image, and `map_path` leads from there to the present.
class Renamer {
 public:
  Renamer(const std::string& history, const PathMapper& map_path)
      : own_folders_{history, undone_folder(history)}, map_path_(map_path) {}

  void rename(Event& event) {
    Record& record = event.record;
    if (record.action == Action::began) moves_at_epoch_[event.at.epoch] = moves_;
    if (record.action == Action::undo_began) {
      moves_ = moves_at_epoch_[record.number];
      moves_.emplace_back();
    }
    if (record.action == Action::moved && !moves_.empty()) {
      moves_.back().push_back({record.path, record.other});
      return;
    }
    if (!record.path.empty()) record.path = present(record.path);
    if (other_is_path(record)) record.other = present(record.other);
  }

 private:
  using Restarts = std::vector<std::vector<Move>>;

  std::string present(std::string path) const {
    // The history's own folders are known by their names, wherever they were. The first name counts, since
    // what was set aside from kept/ has both in its path.
    for (size_t at = 0; at != std::string::npos; at = path.find('/', at + 1)) {
      for (const std::string& own : own_folders_) {
        const std::string_view name = std::string_view(own).substr(own.rfind('/'));
        if (is_within(std::string_view(path).substr(at), name)) return own + path.substr(at + name.size());
      }
    }
    for (auto restart = moves_.rbegin(); restart != moves_.rend(); ++restart) {
      const Move* best = nullptr;
      for (const Move& move : *restart) {
        if (is_within(path, move.to) && (best == nullptr || move.to.size() >= best->to.size())) best = &move;
      }
      if (best != nullptr) path = best->from + path.substr(best->to.size());
    }
    return map_path_(path);
  }

  std::array<std::string, 2> own_folders_;
  const PathMapper& map_path_;
  Restarts moves_;
  std::map<uint64_t, Restarts> moves_at_epoch_;
};

}  // namespace

Timeline::Reach Timeline::read(const std::string& folder, const Mark& mark, const PathMapper& map_path) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return Reach::none;
    fail(os_error("can't read the file history {}", printable(folder)));
  }
  require_ours(folder, status);
  std::vector<uint64_t> epochs = list_epochs(folder);
  const bool has_older = std::erase_if(epochs, [&](uint64_t epoch) { return epoch < mark.epoch; }) > 0;
  if (epochs.empty()) return Reach::none;
  if (epochs.back() - epochs.front() >= epochs.size() || (has_older && epochs.front() != mark.epoch))
    fail_as_damaged(folder, "lacks one of its logs");

  const size_t first = own_events_from_ = events_.size();
  for (const uint64_t epoch : epochs) read_log(folder, epoch, epoch != epochs.front());
  add_unseen_changes(std::span(epoch_folders_).last(epochs.size()));
  Renamer renamer(folder, map_path);
  for (Event& event : std::span(events_).subspan(first)) renamer.rename(event);
  if (epochs.front() != mark.epoch) return Reach::partial;
  const Record& began = events_[first].record;
  if (began.action != Action::began || began.number == mark.id) return Reach::whole;
  events_.resize(first);
  epoch_folders_.resize(epoch_folders_.size() - epochs.size());
  return Reach::none;
}

void Timeline::read_log(const std::string& folder, uint64_t epoch, bool follows_one) {
  const std::string path = log_of(folder, epoch);
  const std::string& epoch_folder = epoch_folders_.emplace_back(parent_of(path));
  const std::string_view log = map_log(path);
  const std::string subject = "the file history " + printable(path);
  Tallies tallies(epoch_folder);
  std::vector<Event> found;
  std::set<Position> cancelled;
  uint64_t offset = 0;
  for (std::optional<Frame> frame; (frame = frame_at(log, offset)); offset = frame->next) {
    Event& event =
        found.emplace_back(Event{decode<Record>(frame->record, subject), frame->data, {epoch, offset}});
    Record& record = event.record;
    if (record.action == Action::cancelled) cancelled.insert({epoch - record.length, record.number});
    if (names_kept_file(record)) record.other = epoch_folder + "/kept/" + record.other;
    if (names_tally(record)) event.writes = tallies.find(record.other, record.number);
  }
  if (struct stat status{}; !found.empty() && stat(path.c_str(), &status) == 0)
    found.back().written_ns = sys::to_nanoseconds(status.st_mtim);
  if (has_frame_after(log, offset)) fail_as_damaged(path, "is damaged");
  // A log that was given up may have become shorter.
  const bool has_began = !found.empty() && found.front().record.action == Action::began;
  if (has_began && follows_one && !was_given_up_ && end_.offset < found.front().record.before.size)
    fail_as_damaged(log_of(folder, epoch - 1), "has lost its end");
  end_ = {epoch, offset};

  if (!has_began)
    found.insert(found.begin(),
                 {{.action = Action::lost, .other = "its history was emptied"}, {}, {epoch, 0}});
  was_given_up_ = std::ranges::any_of(found, [](const Event& each) {
    return each.record.action == Action::lost && each.record.path.empty();
  });
  const auto is_cancelled = [&](const Event& event) { return cancelled.contains(event.at); };
  if (!cancelled.empty() && cancelled.begin()->epoch != epoch)
    events_.erase(std::remove_if(events_.begin() + own_events_from_, events_.end(), is_cancelled),
                  events_.end());
  std::erase_if(found, is_cancelled);
  std::ranges::move(found, std::back_inserter(events_));
}

Timeline Timeline::read_as_written(const std::string& folder, Position since) {
  Timeline timeline;
  const std::vector<uint64_t> epochs = list_epochs(folder);
  for (const uint64_t epoch : epochs) {
    if (epoch >= since.epoch) timeline.read_log(folder, epoch, false);
  }
  std::erase_if(timeline.events_, [&](const Event& event) { return event.at < since; });
  return timeline;
}

void Timeline::add_unseen_changes(std::span<const std::string> epoch_folders) {
  const auto began = std::ranges::find(events_.rbegin(), events_.rend(), Action::began,
                                       [](const Event& event) { return event.record.action; });
  const auto places = std::make_unique<Places>();
  if (began != events_.rend()) places->assign(began->record.other);
  for (const std::string& folder : epoch_folders) {
    for_each_unseen_change(folder, [&](std::string_view path, std::string_view program) {
      if (places->leave_alone(path)) return;
      const std::string why =
          fmt::format("{} may have changed it, and hkc can't follow that program", program);
      events_.push_back({{.action = Action::lost, .path = std::string(path), .other = why}, {}, end_});
    });
  }
}

std::string_view Timeline::map_log(const std::string& path) {
  const Fd log = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).value();
  struct stat status{};
  if (fstat(log.get(), &status) != 0 || !S_ISREG(status.st_mode)) fail_as_damaged(path, "is damaged");
  require_ours(path, status);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, log.get(), 0);
  if (bytes == MAP_FAILED) fail(os_error("can't read {}", printable(path)));
  mappings_.emplace_back(bytes, [size](void* start) { munmap(start, size); });
  return {static_cast<const char*>(bytes), size};
}

}  // namespace hkc::history
