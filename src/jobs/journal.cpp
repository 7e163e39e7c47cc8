#include "src/jobs/journal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <sstream>
#include <thread>

#include "src/base/bytes.h"
#include "src/base/log.h"
#include "src/base/size_limit.h"
#include "src/jobs/name.h"
#include "src/sys/job_mark.h"

namespace hkc::jobs {
namespace {

using namespace std::chrono_literals;

// Each lock is on one byte.
constexpr off_t kAlive = 0;
constexpr off_t kAppending = 1;
constexpr off_t kClaimed = 2;

bool set_lock(int fd, off_t byte, short type) {
  struct flock range{.l_type = type, .l_start = byte, .l_len = 1};
  return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

enum class Locked { yes, busy, unsupported };

Locked lock_within(int fd, off_t byte, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!set_lock(fd, byte, F_WRLCK)) {
    if (errno != EAGAIN && errno != EACCES) return Locked::unsupported;
    if (std::chrono::steady_clock::now() > deadline) return Locked::busy;
    std::this_thread::sleep_for(10ms);
  }
  return Locked::yes;
}

constexpr std::string_view kJournalExtension = ".journal";

std::string as_words(const Place& place) {
  const auto word = [](const std::string& path) { return path.empty() ? "-" : to_hex(path); };
  return word(place.start_folder) + " " + word(place.image_folder) + " .";
}

// The full stop shows that the line is whole.
bool read_place(std::istream& words, Place& place) {
  for (std::string* path : {&place.start_folder, &place.image_folder}) {
    if (!(words >> *path)) return false;
    *path = path->find_first_not_of("0123456789abcdef") == std::string::npos ? from_hex(*path) : "";
  }
  char stop = 0;
  return words >> stop && stop == '.';
}

class HistoryReader {
 public:
  // A line that was cut short, or that a later release wrote, is passed over.
  void take(const std::string& line) {
    std::istringstream words(line);
    words.imbue(std::locale::classic());
    std::string kind;
    std::string word;
    uint64_t number = 0;
    words >> kind;
    if (kind == "started" && words >> number >> word) started(number, word == "supervised");
    if (kind == "ended" && words >> number >> word) ended(number / 1000.0, word);
    if (kind == "abandoned" && words >> word >> number) history.abandoned.emplace(word, number);
    if (kind == "snapshot") ++history.snapshots, history.undoable_starts.clear();
    if (kind == "snapshot" && words >> number) history.snapshot_under_script_ms = number;
    if (kind == "mark" && words >> word >> number) history.marks.push_back({word, number});
    if (kind == "discarded") history.snapshots = 0;
    SavedRun saved;
    if (kind == "saved" && words >> word >> saved.run >> saved.stem >> saved.under_script) note(word, saved);
    if (Place place; kind == "place" && read_place(words, place)) history.places.push_back(place);
    if (kind == "undoable" && words >> number) undoable(number, words);
    if (kind == "gpu-fault" && history.gpu_fault.empty()) std::getline(words >> std::ws, history.gpu_fault);
    Finish finish;
    if (kind == "finished" && words >> finish.run >> finish.rank >> finish.ranks >> finish.allocation) {
      words >> finish.command;
      finished(finish);
    }
    if (std::string allocation; kind == "fresh" && words >> number >> word >> allocation)
      started_over(number, word, allocation);
    if (kind == "superseded" && words >> word) history.superseded_runs.insert(word);
  }

  History history;

 private:
  void note(const std::string& job, const SavedRun& saved) {
    history.last_saved[job] = saved;
    history.superseded_runs.erase(saved.run);
    if (history.is_over(saved.run)) history.revived_runs.insert(saved.run);
    const bool is_task = job.find("+rank") != std::string::npos;
    if (saved.under_script || (is_task && !job.ends_with("+rank0"))) watched_by_others_.insert(saved.run);
    std::erase_if(history.undoable_starts, [&](const auto& each) {
      return !is_task || job.ends_with(fmt::format("+rank{}", each.first));
    });
  }

  void started_over(uint32_t rank, const std::string& run, const std::string& allocation) {
    history.started_over_in[rank] = allocation;
    if (run != "-") history.dropped_runs.insert(run);
  }

  void undoable(uint32_t rank, std::istream& words) {
    history.undoable_starts.erase(rank);
    UndoableStart start;
    if (words >> start.folder >> start.launch && read_place(words, start.place) &&
        start.folder.find('/') == std::string::npos)
      history.undoable_starts[rank] = start;
  }

  void started(uint64_t unix_ms, bool supervised) {
    history.running_since_ms = unix_ms;
    history.supervised = supervised;
    history.gpu_fault.clear();
    history.snapshots = 0;
    history.marks.clear();
    history.finished_in.clear();
    finished_before_ = history.finished_runs;
    ranks_finished_.clear();
  }

  // A program notes its finish before it has flushed its output, and may yet be killed.
  void ended(double seconds, const std::string& how) {
    history.running_since_ms.reset();
    history.supervised = false;
    history.seconds_since_failure = how == "cleanly" ? history.seconds_since_failure + seconds : 0;
    if (how == "cleanly") history.marks.clear();
    if (how != "failed") return;
    std::erase_if(history.finished_runs, [&](const std::string& run) {
      return !finished_before_.contains(run) && !watched_by_others_.contains(run);
    });
    history.finished_in.clear();
    ranks_finished_.clear();
  }

  void finished(const Finish& finish) {
    const auto all_done = [&](const std::string& key) {
      ranks_finished_[key].insert(finish.rank);
      return ranks_finished_[key].size() >= finish.ranks;
    };
    if (finish.run != "-") history.undoable_starts.clear();
    if (finish.run != "-" && all_done(finish.run)) {
      history.finished_runs.insert(finish.run);
      history.revived_runs.erase(finish.run);
    }
    if (finish.allocation != "-")
      history.command_finished_in[{finish.rank, finish.command}] = finish.allocation;
    if (finish.allocation != "-") history.task_finished_in[finish.rank] = finish.allocation;
    if (finish.allocation != "-" && all_done(finish.allocation)) history.finished_in = finish.allocation;
  }

  std::set<std::string> finished_before_;
  std::set<std::string> watched_by_others_;  // Runs of which the failure of a start says nothing.
  std::map<std::string, std::set<uint32_t>> ranks_finished_;
};

std::string word_or_dash(const std::string& text) { return text.empty() ? "-" : text; }

Status append_if_there(const std::string& path, const std::string& line) {
  const Status appended = append_line(path, line, 0);
  return appended || appended.error().os_error == ENOENT ? Status() : appended;
}

}  // namespace

bool History::finished_before_a_requeue(uint32_t rank, const std::string& command) const {
  const auto found = command_finished_in.find({rank, command});
  return found != command_finished_in.end() && is_before_a_requeue(found->second);
}

NotedMark NotedMark::own() {
  const Result<std::string> boot = read_file("/proc/sys/kernel/random/boot_id");
  return {plain_name(boot ? boot->substr(0, boot->find('\n')) : host_name()), sys::JobMark::own().value()};
}

uint64_t unix_time_ms() { return std::chrono::system_clock::now().time_since_epoch() / 1ms; }

Status append_line(const std::string& path, const std::string& line, int flags) {
  const Result<Fd> file = open_file(path, O_RDWR | O_APPEND | O_NOFOLLOW | flags);
  if (!file) return file.error();
  // On NFS, O_APPEND alone is not enough. Without the lock the line is still better written than not.
  lock_within(file->get(), kAppending, 10s);
  struct stat status{};
  char last = '\n';
  const bool cut_short = fstat(file->get(), &status) == 0 && status.st_size > 0 &&
                         pread(file->get(), &last, 1, status.st_size - 1) == 1 && last != '\n';
  if (const Status written = write_all(file->get(), (cut_short ? "\n" : "") + line + "\n"); !written)
    return written.error().within(path);
  return fdatasync(file->get()) == 0 ? Status() : os_error("can't write {}", path);
}

Journal::Journal(const std::string& folder, const std::string& job)
    : job_(job), path_(fmt::format("{}/.{}{}", folder, job, kJournalExtension)) {}

std::optional<std::string> Journal::job_of(std::string_view name) {
  if (!name.starts_with('.') || !name.substr(1).ends_with(kJournalExtension)) return std::nullopt;
  return std::string(name.substr(1, name.size() - 1 - kJournalExtension.size()));
}

bool Journal::exists() const { return access(path_.c_str(), F_OK) == 0; }

bool Journal::is_own() const {
  struct stat status{};
  return lstat(path_.c_str(), &status) == 0 && status.st_uid == geteuid();
}

bool Journal::is_watched() const {
  if (const Result<History> history = read(); history && !history->running_since_ms) return false;
  const Fd file(open(path_.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  struct flock range{.l_type = F_WRLCK, .l_start = kClaimed, .l_len = 1};
  return file && (fcntl(file.get(), F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK);
}

Result<History> Journal::read() const {
  Result<std::string> text = read_within(path_, {1 << 30, "a job's journal"});
  if (!text) return text.error().os_error == ENOENT ? Result<History>(History{}) : text.error();
  HistoryReader reader;
  std::istringstream lines(std::move(*text));
  for (std::string line; std::getline(lines, line);) reader.take(line);
  return reader.history;
}

Result<Fd> Journal::claim() const {
  Result<Fd> file = open_file(path_, O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!file) return file;
  // A run that has just been killed takes a moment to go.
  const Locked locked = lock_within(file->get(), kAlive, 2s);
  if (locked == Locked::busy) {
    return error("the job {} is already running", job_)
        .advise("wait for its end, or give this one another HKC_JOB");
  }
  if (locked == Locked::unsupported)
    log_warning("{} can't be locked, so a second run of this job would go unnoticed", path_);
  set_lock(file->get(), kAlive, F_RDLCK);
  set_lock(file->get(), kClaimed, F_RDLCK);
  return file;
}

Fd Journal::share() const {
  Fd file(open(path_.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  return file && set_lock(file.get(), kAlive, F_RDLCK) ? std::move(file) : Fd();
}

bool Journal::is_shared(const Fd& claim) {
  struct flock range{.l_type = F_WRLCK, .l_start = kAlive, .l_len = 1};
  return fcntl(claim.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

Status Journal::note_start(bool supervised) const {
  return append_line(path_, fmt::format("started {} {}", unix_time_ms(), supervised ? "supervised" : "once"),
                     O_CREAT);
}

Status Journal::note_finish(const Finish& finish) const {
  return append_line(path_,
                     fmt::format("finished {} {} {} {} {}", word_or_dash(finish.run), finish.rank,
                                 finish.ranks, word_or_dash(finish.allocation), finish.command),
                     O_CREAT);
}

Status Journal::note_place(const Place& place) const {
  const Result<History> history = read();
  if (history && std::ranges::count(history->places, place) != 0) return {};
  return append_line(path_, "place " + as_words(place), O_CREAT);
}

Status Journal::note_undoable(uint32_t rank, const std::optional<UndoableStart>& start) const {
  const std::string rest =
      start ? fmt::format("{} {} {}", start->folder, start->launch, as_words(start->place)) : "no";
  return append_line(path_, fmt::format("undoable {} {}", rank, rest), O_CREAT);
}

Status Journal::note_end(double seconds, End end) const {
  const char* how = end == End::cleanly ? "cleanly" : end == End::failed ? "failed" : "lost";
  return append_if_there(path_, fmt::format("ended {:.0f} {}", seconds * 1000, how));
}

Status Journal::note_gpu_fault(const std::string& what) const {
  return append_if_there(path_, "gpu-fault " + printable(what));
}

Status Journal::note_saved(const std::string& job, const SavedRun& saved) const {
  return append_if_there(path_,
                         fmt::format("saved {} {} {} {:d}", job, saved.run, saved.stem, saved.under_script));
}

Status Journal::note_starting_over(uint32_t rank, const std::string& run,
                                   const std::string& allocation) const {
  return append_line(path_, fmt::format("fresh {} {} {}", rank, word_or_dash(run), word_or_dash(allocation)),
                     O_CREAT);
}

Status Journal::note_superseded(const std::string& run) const {
  return append_if_there(path_, "superseded " + run);
}

Status Journal::note_discard() const { return append_if_there(path_, "discarded"); }

Status Journal::note_snapshot(bool under_script) const {
  return append_if_there(path_, under_script ? fmt::format("snapshot {}", unix_time_ms()) : "snapshot");
}

Status Journal::note_mark(const NotedMark& mark) const {
  return append_if_there(path_, fmt::format("mark {} {}", mark.boot, mark.value));
}

Status Journal::note_abandoned(const std::string& run, uint64_t sequence) const {
  return append_if_there(path_, fmt::format("abandoned {} {}", run, sequence));
}

}  // namespace hkc::jobs
