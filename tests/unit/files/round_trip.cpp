#include "tests/unit/files/round_trip.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "src/base/process/memory.h"
#include "src/history/recorder/epochs.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

constexpr int kSavedFrom = 900;

void close_all_but(std::span<const int> keep) {
  const std::vector<int> fds = *list_fds();
  for (const int fd : fds) {
    if (fd > STDERR_FILENO && std::ranges::count(keep, fd) == 0) close(fd);
  }
}

SharedMapping parse_mapping(std::string_view line) {
  const std::vector<std::string_view> words = split(line, " -:");
  const std::vector<std::string_view> columns = split(line, " ");
  const std::vector<std::string_view> device = split(columns[3], ":");
  const uint64_t start = sys::to_number(words[0], 16);
  return {start,
          sys::to_number(words[1], 16) - start,
          sys::to_number(columns[2], 16),
          makedev(sys::to_number(device[0], 16), sys::to_number(device[1], 16)),
          sys::to_number(columns[4]),
          columns[1][1] == 'w',
          line.substr(line.find('/'))};
}

}  // namespace

void RoundTrip::SetUp() {
  settings();  // As libhkc.so does, long before a stall.
  close_all_but({});
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) saved_[fd] = fcntl(fd, F_DUPFD_CLOEXEC, kSavedFrom);
  saved_[3] = fcntl(open_file(".", O_PATH).value().get(), F_DUPFD_CLOEXEC, kSavedFrom);
  dup2(open_file("/dev/null", O_RDONLY).value().get(), STDIN_FILENO);
  mkdir(image_folder().c_str(), 0700);
  mkdir((dir_ / "work").c_str(), 0700);
  ASSERT_EQ(chdir((dir_ / "work").c_str()), 0);
  options_.image_path = image_folder() + "/app.hkc";
  note_inherited();
}

void RoundTrip::TearDown() {
  die();
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(saved_[fd], fd);
  EXPECT_EQ(fchdir(saved_[3]), 0);
  close_all_but({});
}

bool RoundTrip::capture() {
  snapshot_ = std::make_unique<Snapshot>(SnapshotSettings{.sockets = sockets_,
                                                          .run_lock = image_folder() + "/.run.alive",
                                                          .free_memory = available_memory(),
                                                          .carry_limit = carry_limit_,
                                                          .epoch = epoch_});
  ++epoch_.id;
  history::prepare_for_snapshot();
  const std::string maps = contents_of("/proc/self/maps");
  for (SharedMapping& mapping : mappings_) {
    const std::string_view rest =
        std::string_view(maps).substr(maps.find(fmt::format("\n{:x}-", mapping.address)) + 1);
    mapping = parse_mapping(rest.substr(0, rest.find('\n')));
    snapshot_->add_mapping(mapping);
  }
  return snapshot_->capture(saved_);
}

void RoundTrip::checkpoint() {
  for (const Error& blocker : blockers(sockets_, saved_)) ADD_FAILURE() << blocker.message();
  if (!capture()) fail(snapshot_->refusal());
  if (meanwhile_) meanwhile_();
  ASSERT_EQ(snapshot_->finish(), 0);
  records_ = snapshot_->records();
}

void RoundTrip::die() {
  for (const SharedMapping& mapping : mappings_) {
    // Keeps the addresses for restart().
    EXPECT_NE(mmap(reinterpret_cast<void*>(mapping.address), mapping.length, PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              MAP_FAILED);
  }
  close_all_but(saved_);
}

void RoundTrip::restart() {
  Restorer restorer = Restorer::read(records_, options_).value();
  restorer.claim().value();
  restorer.open().value();
  std::vector<Fd> mapped;
  mapped.reserve(mappings_.size());
  for (const SharedMapping& m : mappings_)
    mapped.emplace_back(*restorer.mapped_file(m.device, m.inode, m.writable));
  restorer.place(std::array{&saved_[0], &saved_[1], &saved_[2], &saved_[3]}).value();
  for (size_t index = 0; index < mapped.size(); ++index) {
    const SharedMapping& m = mappings_[index];
    ASSERT_NE(mmap(reinterpret_cast<void*>(m.address), m.length, PROT_READ | (m.writable ? PROT_WRITE : 0),
                   MAP_SHARED | MAP_FIXED, mapped[index].get(), static_cast<off_t>(m.offset)),
              MAP_FAILED);
  }
  mapped.clear();
  if (const LateSteps::Fault fault = snapshot_->resume_after_restart(); fault.doing != nullptr)
    fail(with_os_error(fmt::format("descriptor {}: can't {}", fault.fd, fault.doing), fault.os_error));
}

void RoundTrip::round_trip() {
  checkpoint();
  die();
  restart();
}

std::string RoundTrip::refusal() {
  const std::vector<Error> found = blockers(sockets_, saved_);
  std::string message = capture() ? "" : snapshot_->refusal().message();
  if (!found.empty() || expect_blocker_) {
    EXPECT_EQ(found.empty() ? "" : found[0].message(), message);
  }
  return message;
}

std::string RoundTrip::objection() {
  const Result<Restorer> restorer = Restorer::read(records_, options_);
  const Result<std::vector<std::string>> checked = restorer ? restorer->check() : restorer.error();
  return checked ? "" : checked.error().message();
}

char* RoundTrip::map(int fd, size_t length, bool writable, off_t offset) {
  void* address = mmap(nullptr, length, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, offset);
  if (address == MAP_FAILED) fail(os_error("can't map"));
  adopt_mapping(address);
  return static_cast<char*>(address);
}

void RoundTrip::adopt_mapping(void* address) { mappings_.push_back({reinterpret_cast<uintptr_t>(address)}); }

Bystander::Bystander(const std::function<void()>& body) : pid_(fork()) {
  if (pid_ == 0) {
    body();
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(pid_, nullptr, WUNTRACED);
}

Bystander::~Bystander() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool true_in_another_process(const std::function<bool()>& body) {
  const pid_t pid = fork();
  if (pid == 0) _exit(body() ? 0 : 1);
  int status = -1;
  waitpid(pid, &status, 0);
  return status == 0;
}

int open_new(const std::string& path, std::string_view contents, int flags) {
  write_file(path, contents).value();
  return static_cast<int>(must(open(path.c_str(), flags), "open " + path));
}

void put(int fd, std::string_view bytes) { write_all(fd, bytes).value(); }

std::string take(int fd, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(must(read(fd, bytes.data(), most), "read"));
  return bytes;
}

std::string contents_of(const std::string& path) { return read_file(path).value(); }

testing::AssertionResult says(const std::string& message, std::string_view part) {
  if (message.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << message << "\" lacks \"" << part << '"';
}

}  // namespace hkc::host::files
