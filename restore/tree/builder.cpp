#include "restore/tree/builder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>

#include "restore/id_table.h"
#include "restore/memory/address_space.h"
#include "restore/namespaces.h"
#include "restore/rank.h"
#include "restore/steps.h"
#include "restore/tree/member_files.h"
#include "restore/tree/start_line.h"
#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/ranks/proxy.h"
#include "src/sys/job_mark.h"
#include "src/sys/signals.h"

namespace hkc::restore {
namespace {

using host::Member;
using host::files::must;
using host::tree::Birth;

// Its parent's wait() is to give `status`.
[[noreturn]] void end_with(int status) {
  if (WIFSIGNALED(status)) {
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sys::set_signal_mask(~sys::signal_bit(WTERMSIG(status)));
    kill(getpid(), WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

// The library sends again those that were pending at the checkpoint.
void drop_child_signals() {
  const sys::SignalSet child = sys::signal_bit(SIGCHLD);
  const timespec now{};
  sys::call(SYS_rt_sigtimedwait, &child, 0, &now, sizeof child);
}

std::string times_of(const host::Tree& tree) {
  std::string text;
  for (const Member& each : tree.members) {
    const auto& [start, own, children] = each.times;
    text += fmt::format("{} {} {} {} {} {} {} ", each.pid, each.parent, start, own.user, own.system,
                        children.user, children.system);
  }
  return text;
}

class JobBuilder {
 public:
  JobBuilder(CheckedImage& checked, Channel& channel, uint32_t flags)
      : checked_(checked),
        tree_(*checked.tree),
        channel_(channel),
        flags_(flags),
        first_free_(std::max(checked.files->first_free(), first_free_of(tree_.record))) {}

  [[noreturn]] void run() {
    reporting([&] { prepare(); });
    be(0, nullptr, Fd());
  }

 private:
  bool has_original_ids() const { return (flags_ & host::kOriginalIds) != 0; }
  const Member* member_at(size_t index) const {
    return index < tree_.record.members.size() ? &tree_.record.members[index] : nullptr;
  }
  std::string title(size_t index) const {
    const Member* member = member_at(index);
    return member ? fmt::format("process {} ({})", member->pid, printable(member->name)) : "a process";
  }

  void reporting(const std::function<void()>& steps) const {
    const Status status = attempt(steps);
    if (status) return;
    channel_.send(Message::Kind::failed, status.error().message());
    _exit(kExitFailure);
  }

  void prepare();
  void make_room_for_descriptors() const;
  void open_table();
  [[noreturn]] void be(size_t index, AddressSpace* base, Fd born);
  void load(size_t index, AddressSpace* base, std::optional<AddressSpace>& memory);
  void make_children(size_t index, bool early, AddressSpace* memory, Fd& born);
  void move_to_groups(size_t index, bool leaders) const;
  [[noreturn]] void start(size_t index, std::optional<AddressSpace>& memory, Fd born);
  [[noreturn]] void take_over(size_t index, AddressSpace& memory, const StartLine& line);

  CheckedImage& checked_;
  const SavedTree& tree_;
  Channel& channel_;
  const uint32_t flags_;
  const int first_free_;

  std::string values_;
  std::optional<IdTable> ids_;
  std::optional<image::Reader> reader_;
  std::map<std::pair<uint64_t, uint64_t>, int> mapped_files_;
  pid_t* new_pids_ = nullptr;  // By birth, in memory that all these processes share.
};

void JobBuilder::prepare() {
  values_ = checked_.hand_over_values();
  for (const int stream : checked_.files->given_streams()) {
    if (struct stat status{}; fstat(stream, &status) == 0)
      values_ += fmt::format("{}={} {} {}", host::kStreamKey, stream, status.st_dev, status.st_ino) + '\0';
  }
  open_table();
  const host::ProcessRecord& root = checked_.saved.record;
  if (has_original_ids()) {
    continue_clocks(root.monotonic_ns, root.boottime_ns);
  } else {
    values_ += fmt::format("{}={} {}", host::kClockOffsetsKey,
                           static_cast<uint64_t>(root.monotonic_ns - sys::kernel_clock(CLOCK_MONOTONIC)),
                           static_cast<uint64_t>(root.boottime_ns - sys::kernel_clock(CLOCK_BOOTTIME))) +
               '\0';
  }
  sys::JobMark::begin_job();
  checked_.files->make_ipc().value();
  if (!has_original_ids()) values_ += ids_.emplace(first_free_).hand_over_value() + '\0';
  values_ += fmt::format("{}={}", host::kStartLineKey, channel_.fd()) + '\0';
  values_ += fmt::format("{}={}", host::kLastPidKey, tree_.record.last_pid) + '\0';
  const Member& first = tree_.record.members[0];
  values_ +=
      fmt::format("{}={} {} {} {}", host::kRootsGroupKey, first.group, first.session, getpgrp(), getsid(0)) +
      '\0';
  values_ += fmt::format("{}={}", host::kTimesKey, times_of(tree_.record)) + '\0';
  void* shared = mmap(nullptr, tree_.births.size() * sizeof(pid_t), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail(os_error("cannot get memory"));
  new_pids_ = static_cast<pid_t*>(shared);
}

void JobBuilder::make_room_for_descriptors() const {
  constexpr size_t kSpare = 64;
  size_t most = 0;
  for (const Member& member : tree_.record.members) most = std::max(most, member.descriptors.size());
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(first_free_ + most + mapped_files_.size() + image::kMaxBases + kSpare,
                                      limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

void JobBuilder::open_table() {
  fault_point("restart-files").value();
  checked_.files->open().value();
  // Ranks may share an output file, which none may write until all have opened it, or cut it back.
  if (checked_.proxy) agree_through(checked_.proxy.get(), 0, {}).value();
  meet_steps(checked_).value();
  for (const SavedProcess& process : tree_.processes) {
    for (const host::MappingRecord& m : process.mappings) {
      if (m.kind == host::MappingKind::shared_file && !process.is_segment(m) &&
          !mapped_files_.contains({m.device, m.inode}))
        mapped_files_[{m.device, m.inode}] = checked_.files->mapped_file(m.device, m.inode, false).value();
    }
  }
  make_room_for_descriptors();
  channel_.move_above(first_free_);
  int channel = channel_.fd();
  int proxy = checked_.proxy.get();
  const std::array keep{&channel, &proxy};
  checked_.files->place(keep).value();
  reader_.emplace(image::Reader::open(checked_.path, {.any_owner = true}).value());
  if (reader_->id() != checked_.reader.id()) fail(error("{} has been replaced meanwhile", checked_.path));
}

// `born` gets a byte when this process and all that it makes are there.
void JobBuilder::be(size_t index, AddressSpace* base, Fd born) {
  const Birth& birth = tree_.births[index];
  const Member* member = member_at(index);
  std::optional<AddressSpace> memory;
  reporting([&] {
    new_pids_[index] = getpid();
    if (ids_ && birth.pid != 0) ids_->add(birth.pid, getpid());
    // The reader's threads and the go-betweens must not take the job's ids.
    if (has_original_ids()) set_last_pid(tree_.record.last_pid).value();
    if (member != nullptr) prctl(PR_SET_NAME, member->name.c_str());
    if (member != nullptr && member->lives()) load(index, base, memory);
    if (base != nullptr) base->discard();
    if (birth.adopts) prctl(PR_SET_CHILD_SUBREAPER, 1);
    make_children(index, true, memory ? &*memory : nullptr, born);
    if (birth.starts_session) must(setsid(), "start a session");
    make_children(index, false, memory ? &*memory : nullptr, born);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    if (!memory) return;
    memory->settle();
    memory->map_shared_files([&](const host::MappingRecord& m) {
      return host::files::duplicate(mapped_files_.at({m.device, m.inode}));
    });
    memory->map_segments([&](uint64_t id) { return checked_.files->segment(id); });
  });
  if (member != nullptr && member->state != Member::State::ended) start(index, memory, std::move(born));
  static_cast<void>(write_all(born.get(), "+"));
  end_with(member != nullptr ? member->status : 0);
}

void JobBuilder::load(size_t index, AddressSpace* base, std::optional<AddressSpace>& memory) {
  std::string values = values_;
  if (index == 0 && checked_.proxy)
    values += fmt::format("{}={}", ranks::kProxyKey, checked_.proxy.get()) + '\0';
  memory.emplace(tree_.processes[index], checked_.maps, values);
  memory->read(*reader_, host::section_of_member(host::kMemorySection, index).view(), member_at(index), base);
  await_one_thread();
}

void JobBuilder::make_children(size_t index, bool early, AddressSpace* memory, Fd& born) {
  for (const size_t child : tree_.births[index].children) {
    const Birth& birth = tree_.births[child];
    if (birth.is_early != early) continue;
    std::array<int, 2> ends{};
    must(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    Fd reader(ends[0]);
    Fd writer(ends[1]);
    const bool chooses_pid = has_original_ids() && birth.pid != 0;
    if (chooses_pid) set_last_pid(birth.pid - 1).value();
    const auto pid = static_cast<pid_t>(must(fork(), "start " + title(child)));
    if (pid == 0) {
      if (chooses_pid && getpid() != birth.pid) fail(error("pid {} is out of reach", birth.pid));
      born.reset();
      reader.reset();
      be(child, memory, std::move(writer));
    }
    writer.reset();
    if (char byte = 0; read(reader.get(), &byte, 1) != 1)
      fail(error("{} died while it was loaded", title(child)).advise("is there enough memory?"));
    const Member* member = member_at(child);
    if (member != nullptr && member->state != Member::State::ended) continue;
    siginfo_t ignored{};
    waitid(P_PID, pid, &ignored, birth.role == Birth::Role::go_between ? WEXITED : WEXITED | WNOWAIT);
  }
}

// Moves this process, and those of its children that are zombies.
void JobBuilder::move_to_groups(size_t index, bool leaders) const {
  const auto move = [&](size_t each) {
    const std::optional<size_t> group = tree_.births[each].group;
    if (group && (*group == each) == leaders)
      must(setpgid(new_pids_[each], new_pids_[*group]), "join a process group");
  };
  move(index);
  for (const size_t child : tree_.births[index].children) {
    if (member_at(child) == nullptr || member_at(child)->state == Member::State::ended) move(child);
  }
}

void JobBuilder::start(size_t index, std::optional<AddressSpace>& memory, Fd born) {
  std::optional<StartLine> line;
  reporting([&] { line.emplace(channel_, title(index)); });
  if (born) static_cast<void>(write_all(born.get(), "+"));
  born.reset();
  const Status started = attempt([&] {
    for (const StartStep step : {StartStep::lead_groups, StartStep::join_groups}) {
      line->await(step);
      move_to_groups(index, step == StartStep::lead_groups);
      line->done();
    }
    line->await(StartStep::take_over);
    for (const size_t child : tree_.births[index].children) {
      if (tree_.births[child].role == Birth::Role::group_leader) waitpid(new_pids_[child], nullptr, 0);
    }
    if (memory) take_over(index, *memory, *line);
    // A helper that was left out exits only now, so that its parent gets the signal.
    place_descriptors(*member_at(index), first_free_, std::array{line->fd()});
    line->done();
    line->await(StartStep::run);
    _exit(0);
  });
  line->give_up(started.error());
}

void JobBuilder::take_over(size_t index, AddressSpace& memory, const StartLine& line) {
  const SavedProcess& saved = tree_.processes[index];
  const Member& member = *member_at(index);
  drop_child_signals();
  const std::string path = host::files::map_path(checked_.maps, saved.text(saved.record.program));
  const int program = fcntl(open(path.c_str(), O_RDONLY | O_NONBLOCK), F_DUPFD, first_free_);
  place_descriptors(
      member, first_free_,
      std::array{line.fd(), program, ids_ ? ids_->descriptor() : -1, index == 0 ? checked_.proxy.get() : -1});
  checked_.files->finish_own(member.own_descriptions).value();
  if (index != 0) fault_point("restart-member").value();
  memory.take_over(program, index == 0 ? flags_ : flags_ | host::kBelowRoot);
}

}  // namespace

void become_job(CheckedImage& checked, Channel& channel, uint32_t hand_over_flags) {
  JobBuilder(checked, channel, hand_over_flags).run();
}

}  // namespace hkc::restore
