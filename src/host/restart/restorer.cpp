#include "src/host/restart/restorer.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "src/base/log.h"
#include "src/host/restart/journal_reader.h"
#include "src/host/restart/named_files.h"
#include "src/host/restart/opener.h"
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

struct Findings {
  RunClaim claim;
  std::vector<Repair> repairs;
};

}  // namespace

struct Restorer::State {
  Restoring restoring;
  std::set<int> numbers;  // The app's.
  std::optional<Findings> findings;
  std::vector<Fd> opened;  // By index of Records::descriptions.
  std::vector<Fd> mapped;  // By index of Records::mapped.
  std::vector<int> handed_out;

  const Records& records() const { return restoring.image.records; }
  int first_free() const { return std::max(numbers.empty() ? 0 : *numbers.rbegin(), STDERR_FILENO) + 1; }

  Findings examine(bool take) const;
  Fd aside(int fd) const;
  void repair(bool creations) const;
  void open_directory();
  void open_mapped();
  void open();
  void close_all_but(std::span<int* const> keep) const;
  void place(std::span<int* const> keep);
};

Findings Restorer::State::examine(bool take) const {
  if (const rlim_t most = descriptor_limit().rlim_max; static_cast<rlim_t>(first_free()) > most) {
    fail(error("the program had descriptor {} open, and the limit here is {}", first_free() - 1, most)
             .advise("raise it with ulimit -n"));
  }
  if (!records().directory.empty()) {
    const std::string directory = restoring.path(records().directory);
    require_path(directory, "working directory");
    must(access((directory + "/.").c_str(), X_OK), "enter the working directory " + printable(directory));
  }
  const std::string& lock = records().run_lock;
  const std::array places{restoring.path(lock),
                          fmt::format("{}/{}", parent_of(restoring.options.image_path), name_of(lock))};
  Findings made{claim_run(places, take)};
  made.repairs = plan_repairs(restoring, read_journal(places, records().journal), made.claim.run);
  for (const Description& description : records().descriptions) {
    if (const auto check = opener_of(description.kind).check) check(description, restoring);
  }
  return made;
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

void Restorer::State::open_mapped() {
  for (const MappedFile& mapping : records().mapped) {
    // The app may yet make a read-only mapping writable.
    const File& file = restoring.image.file(mapping.file);
    const bool sealed = (file.seals & F_SEAL_WRITE) != 0;
    const bool writable = mapping.writable || (!sealed && (file.written || file.home != File::Home::named));
    const Fd fd = open_file(restoring.path_of_file(mapping.file), writable ? O_RDWR : O_RDONLY).value();
    mapped.push_back(aside(fd.get()));
  }
}

void Restorer::State::open() {
  if (!findings) findings = examine(true);
  rlimit limit = descriptor_limit();
  constexpr rlim_t kSpare = 64;
  const rlim_t needed = first_free() + 3 * (records().descriptions.size() + records().files.size()) + kSpare;
  limit.rlim_cur = std::clamp(needed, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);

  open_directory();
  repair(true);
  for (const File& file : records().files) {
    restoring.unlinked.push_back(file.home == File::Home::named ? Fd() : make_unlinked(file, restoring));
  }
  for (const Description& description : records().descriptions) {
    opened.push_back(aside(opener_of(description.kind).open(description, restoring).get()));
  }
  for (auto& [number, fd] : restoring.exceptions) fd = aside(fd.get());
  open_mapped();
  for (size_t index = 0; index < records().files.size(); ++index) {
    if (const Fd& fd = restoring.unlinked[index]) finish_unlinked(fd.get(), records().files[index]);
  }
  repair(false);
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
    auto state = std::make_unique<State>(State{{decode_records(records), std::move(options)}});
    for (const Description& description : state->records().descriptions) {
      opener_of(description.kind);
      state->numbers.insert(description.fds.begin(), description.fds.end());
    }
    return Restorer(std::move(state));
  });
}

Status Restorer::check() const {
  return once_free([&] { state_->examine(false); });
}

Status Restorer::claim() {
  return once_free([&] { state_->findings = state_->examine(true); });
}

Status Restorer::open() {
  return attempt([&] { state_->open(); });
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

int Restorer::first_free() const { return state_->first_free(); }

Status Restorer::place(std::span<int* const> keep) {
  return attempt([&] { state_->place(keep); });
}

}  // namespace hkc::host::files
