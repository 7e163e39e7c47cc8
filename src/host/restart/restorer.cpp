#include "src/host/restart/restorer.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <ranges>
#include <set>
#include <thread>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/records/shared_windows.h"
#include "src/host/restart/carried.h"
#include "src/host/restart/ipc.h"
#include "src/host/restart/named_files.h"
#include "src/host/restart/opener.h"
#include "src/host/restart/rewind/rewind.h"
#include "src/host/restart/stream_start.h"
#include "src/host/restart/tails/journal_reader.h"
#include "src/host/restart/tails/tails.h"
#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

// A process that was killed a moment ago may not have let go of its files and ports yet.
template <class Step>
auto once_free(const Step& step) {
  constexpr int kTries = 8;
  constexpr std::chrono::milliseconds kFirstPause(4);
  for (int tries = 0;; ++tries) {
    auto result = attempt(step);
    const int code = result ? 0 : result.error().os_error;
    if (tries == kTries || (code != EBUSY && code != EADDRINUSE)) return result;
    std::this_thread::sleep_for(kFirstPause * (1 << tries));
  }
}

rlimit descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

bool is_shared_window(const File& file) {
  return file.home == File::Home::memfd && is_shared_window_name(file.path);
}

struct SharedWindow {
  Fd file;
  bool fills = false;
};

struct Findings {
  RunClaim claim;
  std::optional<HistoryChoice> history;
  std::vector<Repair> repairs;  // Only where there is no history.
  std::vector<std::string> ipc_changes;
};

}  // namespace

struct Restorer::State {
  Restoring restoring;
  std::set<int> numbers;  // The app's.
  std::optional<Findings> findings;
  std::optional<Rewind> rewind;
  std::vector<Fd> opened;  // By index of Records::descriptions.
  std::vector<Fd> mapped;  // By index of Records::mapped.
  std::vector<int> handed_out;
  std::vector<std::string> unpacked;
  Liveness run = Liveness::unknown;  // As claim() found it.
  RestoredIpc ipc;
  std::map<std::string, SharedWindow> shared_windows;

  const Records& records() const { return restoring.image.records; }
  int first_free() const { return std::max(numbers.empty() ? 0 : *numbers.rbegin(), STDERR_FILENO) + 1; }

  Findings examine_all(bool take);
  void examine(Findings& found);
  std::array<std::string, 2> lock_places() const;
  void check_directory() const;
  void undo(std::vector<pid_t> own);
  Fd aside(int fd) const;
  void repair(bool creations) const;
  void open_directory();
  Fd make_again(const File& file);
  void open_mapped();
  void open();
  void close_all_but(std::span<int* const> keep) const;
  void place(std::span<int* const> keep);
};

// Unless the files can go back, it fails. It leaves `rewind` planned if there is a history.
void Restorer::State::examine(Findings& found) {
  const Liveness run = found.claim.run;
  if (found.history) {
    rewind.emplace(restoring, *found.history, run);
    rewind->object();
  }
  check_directory();
  check_carried(restoring, [&](const std::string& path) { return restoring.look(path).has_value(); });
  const std::vector<File> later =
      restoring.image.version == 1 ? read_journal(lock_places(), records().journal) : std::vector<File>();
  found.repairs = plan_repairs(restoring, later, run,
                               [&](const std::string& path) { return rewind && rewind->knows(path); });
  if (!rewind) return;
  for (const Repair& repair : std::exchange(found.repairs, {})) rewind->add(repair);
}

Findings Restorer::State::examine_all(bool take) {
  if (const rlim_t most = descriptor_limit().rlim_max; static_cast<rlim_t>(first_free()) > most) {
    fail(error("the program had descriptor {} open, and the limit here is {}", first_free() - 1, most)
             .advise("raise it with ulimit -n"));
  }
  rewind.reset();
  restoring.writers = Writers();
  restoring.start_matches.clear();
  Findings found{claim_run(lock_places(), take)};
  found.history = choose_history(restoring, found.claim.run);
  examine(found);
  for (const Description& description : records().descriptions) {
    if (const auto check = opener_of(description.kind).check) check(description, restoring);
  }
  found.ipc_changes = check_ipc(restoring, run = found.claim.run);
  return found;
}

std::array<std::string, 2> Restorer::State::lock_places() const {
  const std::string& lock = records().run_lock;
  return {restoring.path(lock), fmt::format("{}/{}", parent_of(restoring.options.image_path), name_of(lock))};
}

void Restorer::State::check_directory() const {
  const std::string& saved = records().directory;
  const std::string directory = restoring.path(saved);
  if (saved.empty()) return;
  // One that the job did not make, and that has gone by itself, has probably been moved.
  const bool comes_back = std::ranges::count(records().carried, saved, &Carried::path) != 0 ||
                          (has_new_temporary_folder(restoring) && is_carried(restoring, saved));
  if (comes_back && !restoring.look(directory)) return;
  restoring.require(directory, "working directory");
  if (restoring.present_path(directory) == directory)
    must(access((directory + "/.").c_str(), X_OK), "enter the working directory " + printable(directory));
}

// Loading the image may have taken long, and another rank may have had its turn, so this plans again.
void Restorer::State::undo(std::vector<pid_t> own) {
  undo_in_turn(*findings->history, records().history, [&](history::Turn& turn) {
    restoring.writers = Writers(own);
    examine(*findings);
    rewind->carry_out(turn);
  });
}

// A copy of `fd` at a number that is not the app's: above them all, or failing that in a gap.
Fd Restorer::State::aside(int fd) const {
  if (Fd above(fcntl(fd, F_DUPFD_CLOEXEC, first_free())); above) return above;
  for (int from = STDERR_FILENO + 1;;) {
    Fd copy = must_open(fcntl(fd, F_DUPFD_CLOEXEC, from), "find a free descriptor");
    if (!numbers.contains(copy.get())) return copy;
    from = copy.get() + 1;
  }
}

void Restorer::State::repair(bool creations) const {
  for (const Repair& repair : findings->repairs) {
    if ((repair.action == Repair::Action::create) == creations) carry_out(repair, restoring);
  }
}

void Restorer::State::open_directory() {
  const std::string& saved = records().directory;
  restoring.directory = saved.empty() ? make_removed_directory()
                                      : open_file(restoring.path(saved), O_PATH | O_DIRECTORY).value();
}

Fd Restorer::State::make_again(const File& file) {
  if (!is_shared_window(file)) return make_unlinked(file, restoring);
  SharedWindow& window = shared_windows[file.path];
  require_sound(static_cast<bool>(window.file));
  if (window.fills) write_runs(window.file.get(), file, restoring.image);
  return std::move(window.file);
}

void Restorer::State::open_mapped() {
  for (const MappedFile& mapping : records().mapped) {
    // The app may yet make a read-only mapping writable.
    const File& file = restoring.image.file(mapping.file);
    const bool sealed = (file.seals & F_SEAL_WRITE) != 0;
    const bool writable = mapping.writable || (!sealed && (file.written || file.home != File::Home::named));
    const Fd fd = writable && file.home == File::Home::memfd
                      ? duplicate(restoring.unlinked.at(mapping.file).get())
                      : open_file(restoring.path_of_file(mapping.file), writable ? O_RDWR : O_RDONLY).value();
    mapped.push_back(aside(fd.get()));
  }
}

void Restorer::State::open() {
  rewind.reset();
  rlimit limit = descriptor_limit();
  constexpr rlim_t kSpare = 64;
  const rlim_t needed = first_free() + 3 * (records().descriptions.size() + records().files.size()) + kSpare;
  limit.rlim_cur = std::clamp(needed, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);

  unpack_carried(restoring, unpacked);
  open_directory();
  repair(true);
  for (const File& file : records().files) {
    restoring.unlinked.push_back(file.home == File::Home::named ? Fd() : make_again(file));
  }
  prepare_openers(restoring);
  for (const Description& description : records().descriptions) {
    opened.push_back(aside(opener_of(description.kind).open(description, restoring).get()));
  }
  for (auto& [number, fd] : restoring.exceptions) fd = aside(fd.get());
  open_mapped();
  for (size_t index = 0; index < records().files.size(); ++index) {
    const File& file = records().files[index];
    if (const Fd& fd = restoring.unlinked[index]; fd && !is_shared_window(file))
      finish_unlinked(fd.get(), file);
  }
  repair(false);
  refill_streams(restoring);
}

void Restorer::State::close_all_but(std::span<int* const> keep) const {
  std::set<int> staying = numbers;
  for (const int* fd : keep) staying.insert(*fd);
  staying.insert(handed_out.begin(), handed_out.end());
  const std::optional<std::vector<int>> fds = list_fds();
  if (!fds) fail(os_error("can't list descriptors in /proc"));
  for (const int fd : *fds) {
    if (!staying.contains(fd)) close(fd);
  }
}

void Restorer::State::place(std::span<int* const> keep) {
  must(fchdir(restoring.directory.get()), "enter the working directory");
  umask(records().umask);
  restoring.directory.reset();
  restoring.unlinked.clear();
  restoring.ends.clear();
  mapped.clear();
  findings.reset();

  for (int* fd : keep) {
    if (*fd < 0 || *fd >= first_free()) continue;
    const int flags = fcntl(*fd, F_GETFD);
    *fd = aside(*fd).release();
    fcntl(*fd, F_SETFD, flags);
  }
  for (size_t index = 0; index < opened.size(); ++index) {
    for (const int fd : records().descriptions[index].fds)
      must(dup2(opened[index].get(), fd), "place a descriptor");
  }
  for (const auto& [number, fd] : restoring.exceptions) must(dup2(fd.get(), number), "place a descriptor");
  opened.clear();
  restoring.exceptions.clear();
  close_all_but(keep);
  for (const Description& description : records().descriptions) {
    if (const auto finish = opener_of(description.kind).finish) finish(description, restoring);
  }
}

Restorer::Restorer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Restorer::Restorer(Restorer&&) noexcept = default;
Restorer::~Restorer() = default;

Result<Restorer> Restorer::read(std::string_view records, RestoreOptions options) {
  return attempt([&] {
    for (PathMap& map : options.maps) {
      // The history knows files by their real paths.
      std::error_code missing;
      if (const std::string real = std::filesystem::canonical(map.to, missing); real.size() > 1)
        map.to = real;
    }
    auto state = std::make_unique<State>();
    Restoring& restoring = state->restoring = {decode_records(records), std::move(options)};
    if (const std::optional<PathMap> map = moved_temporary_folder(restoring))
      restoring.options.maps.push_back(*map);
    unlink_inputs_without_a_place(restoring);
    for (const Description& description : state->records().descriptions) {
      opener_of(description.kind);
      state->numbers.insert(description.fds.begin(), description.fds.end());
    }
    return Restorer(std::move(state));
  });
}

std::map<std::string, uint64_t> Restorer::shared_windows() const {
  std::map<std::string, uint64_t> sizes;
  for (const File& file : state_->records().files) {
    if (is_shared_window(file)) sizes[file.path] = file.size;
  }
  return sizes;
}

void Restorer::give_shared_window(const std::string& name, Fd file, bool fills) {
  state_->shared_windows[name] = {std::move(file), fills};
}

void Restorer::close_shared_windows() { state_->shared_windows.clear(); }

Result<std::vector<std::string>> Restorer::check() const {
  return once_free([&] {
    const Findings found = state_->examine_all(false);
    std::vector<std::string> lines = state_->rewind ? state_->rewind->describe() : std::vector<std::string>();
    for (const Repair& repair : found.repairs) lines.push_back(describe(repair, state_->restoring));
    lines.insert(lines.end(), found.ipc_changes.begin(), found.ipc_changes.end());
    return lines;
  });
}

Status Restorer::claim() {
  return once_free([&] { state_->findings = state_->examine_all(true); });
}

Result<std::string> Restorer::present_path(std::string_view saved) const {
  return attempt([&] {
    const std::string path = state_->restoring.path(saved);
    const std::string present = state_->restoring.present_path(path);
    return present.empty() ? path : present;
  });
}

const std::vector<PathMap>& Restorer::maps() const { return state_->restoring.options.maps; }

std::string Restorer::history_folder() const {
  return state_->findings->history ? state_->findings->history->folder : "";
}

Status Restorer::undo(std::vector<pid_t> own) {
  if (!state_->findings->history) return {};
  Status status = attempt([&] { state_->undo(std::move(own)); });
  state_->rewind.reset();
  return status;
}

void Restorer::roll_back() const {
  if (state_->findings->history) files::roll_back(*state_->findings->history);
}

Status Restorer::open() {
  Status status = attempt([&] { state_->open(); });
  if (!status) {
    for (const std::string& path : state_->unpacked | std::views::reverse) std::remove(path.c_str());
  }
  return status;
}

Result<int> Restorer::mapped_file(uint64_t device, uint64_t inode, bool writable) {
  return attempt([&] {
    const std::vector<MappedFile>& all = state_->records().mapped;
    const auto found = std::ranges::find_if(
        all, [&](const MappedFile& m) { return m.device == device && m.inode == inode; });
    require_sound(found != all.end() && (found->writable || !writable));
    const Fd& fd = state_->mapped.at(found - all.begin());
    const int copy = state_->handed_out.emplace_back(state_->aside(fd.get()).release());
    fcntl(copy, F_SETFD, 0);
    return copy;
  });
}

std::vector<int> Restorer::given_streams() const {
  std::vector<int> streams;
  for (const Description& description : state_->records().descriptions) {
    if (description.kind != KindId::stdio) continue;
    streams.push_back(decode<Stdio>(description.state).stream);
    require_sound(streams.back() >= STDIN_FILENO && streams.back() <= STDERR_FILENO);
  }
  return streams;
}

Status Restorer::finish_own(std::string_view descriptions) const {
  return attempt([&] {
    for (const Description& description : decode<std::vector<Description>>(descriptions)) {
      require_sound(description.kind == KindId::epoll && !description.fds.empty());
      opener_of(description.kind).finish(description, state_->restoring);
    }
  });
}

Status Restorer::make_ipc() {
  return attempt([&] { state_->ipc.make(state_->restoring, state_->run); });
}

std::span<char> Restorer::segment(uint64_t id) const { return state_->ipc.segment(id); }

const std::optional<TerminalModes>& Restorer::terminal_modes() const { return state_->records().terminal; }

int Restorer::first_free() const { return state_->first_free(); }

Status Restorer::place(std::span<int* const> keep) {
  return attempt([&] { state_->place(keep); });
}

}  // namespace hkc::host::files
