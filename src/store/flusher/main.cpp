// hkc-flush PID RUN PUBLICATION copies the newest node-local image of a program without MPI to HKC_DIR, and
// deletes the old ones there. PUBLICATION is to_bytes() of one, in hexadecimal. The libhkc.so of any earlier
// release may start this program, so its arguments can't change.
#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "src/base/bytes.h"
#include "src/base/log.h"
#include "src/store/cleaning/removal.h"
#include "src/store/expiry.h"
#include "src/store/histories.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/flush.h"
#include "src/store/levels/protection.h"
#include "src/store/locks.h"

namespace hkc::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Whoever waits for the app to close a pipe, or to leave a folder, must not wait for this process.
void leave_the_apps_files() {
  for (const std::string& name : names_in("/proc/self/fd")) {
    if (const int fd = std::stoi(name); fd != STDERR_FILENO) close(fd);
  }
  // Or one of our files would get the log.
  for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;) fd = open("/dev/null", O_RDWR);
  if (chdir("/") != 0) log_debug("hkc-flush stays in the program's folder");
}

// One flush of a run goes on, and one more may wait for it. That one will take the newest image, so a third
// has nothing to do. Where there are no locks, they all go on.
bool await_turn(int fd) {
  const auto lock = [fd](int command, short type, off_t byte) {
    flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, command, &range) == 0;
  };
  constexpr off_t kWaiting = 0;
  constexpr off_t kWorking = 1;
  if (!lock(F_SETLK, F_WRLCK, kWaiting) && (errno == EAGAIN || errno == EACCES)) return false;
  lock(F_SETLKW, F_WRLCK, kWorking);
  lock(F_SETLK, F_UNLCK, kWaiting);
  return true;
}

bool is_running(const std::string& pid) {
  const Result<std::string> status = read_file("/proc/" + pid + "/stat");
  return status && !status->substr(status->rfind(')')).starts_with(") Z");
}

class Flusher {
 public:
  Flusher(std::string pid, std::string run, const Publication& publication)
      : pid_(std::move(pid)),
        run_(std::move(run)),
        publication_(publication),
        folders_(Folders::find(publication.dir, publication.local_dir, publication.node)),
        stem_(publication.stem()) {}

  void run() {
    const Fd lock = open_file(flush_lock_path(folder_of(publication_.image), run_), O_RDWR | O_CREAT).value();
    if (!await_turn(lock.get())) return;
    const Survey survey(alone_, folders_, stem_ + "-");
    const Checkpoint* newest = newest_at(survey, run_, Level::local);
    if (!newest) return;
    const Checkpoint* last = newest_at(survey, newest->run, Level::shared);
    if (!is_due(publication_.levels.shared, last ? last->sequence : 0, newest->sequence)) return;
    const KnownImage& image = *survey.checkpoints().at(*newest).at(0)[0];
    Result<Flush> flush = attempt([&] { return Flush(folders_, survey, image); });
    // A newer image has just replaced it, and has a flush of its own.
    if (!flush && flush.error().os_error == ENOENT) return;
    if (!flush->run(publication_.flush_rate,
                    [&](Clock::time_point time) { return pace_until(time, newest->sequence); }))
      return;
    Expiry(alone_, folders_, Survey(alone_, folders_, stem_ + "-"), publication_, *newest).delete_in_shared();
    if (const Status expired = attempt([&] { expire_histories(publication_, *newest, {}); }); !expired)
      log_warning("{} replaces no file history: {}", image.info.name, printable(expired.error().message()));
    log_info("flushed to the shared level: {}/{}", printable(folders_.shared), image.info.name);
    clear_if_left_to_flusher(folders_, run_, publication_.levels.shared, lock.get());
  }

 private:
  // Once the app is gone, so may the node be soon; unless the app has left a newer image in HKC_DIR.
  Flush::Pace pace_until(Clock::time_point time, uint64_t sequence) {
    while (is_running(pid_)) {
      if (Clock::now() >= time) return Flush::Pace::limited;
      std::this_thread::sleep_until(std::min(time, Clock::now() + 100ms));
    }
    if (!last_pace_)
      last_pace_ =
          last_of_run(folders_.shared, stem_, run_) > sequence ? Flush::Pace::stop : Flush::Pace::full;
    return *last_pace_;
  }

  SingleProcess alone_;
  std::optional<Flush::Pace> last_pace_;
  const std::string pid_;
  const std::string run_;
  const Publication publication_;
  const Folders folders_;
  const std::string stem_;
};

int run(int argc, char** argv) {
  if (argc != 4) {
    log_error("hkc-flush is started by libhkc.so, and is of no use by itself");
    return 2;
  }
  const Status done = attempt([&] {
    leave_the_apps_files();
    const Publication publication = publication_from(from_hex(argv[3]));
    // Or a first use would read the site's file, and set the level from that.
    replace_settings({.log = publication.log});
    lower_priority();
    Flusher(argv[1], argv[2], publication).run();
  });
  if (!done) log_warning("the newest image is not flushed: {}", printable(done.error().message()));
  return done ? 0 : 1;
}

}  // namespace
}  // namespace hkc::store

int main(int argc, char** argv) { return hkc::store::run(argc, argv); }
