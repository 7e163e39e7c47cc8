#include "src/host/stopped/common/family.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "src/sys/io.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

using ProcPath = sys::FixedText<64>;

// The kernel keeps this much of a program's name.
constexpr size_t kLongestName = 15;

template <class Visit>
void for_each_number_in(const char* folder, const Visit& visit) {
  sys::for_each_name(folder, [&](std::string_view name) {
    if (const auto number = static_cast<pid_t>(sys::to_number(name))) visit(number);
  });
}

// False if this kernel has no such lists.
bool read_child_lists(pid_t parent, sys::MappedVector<pid_t>& children) {
  if (sys::call(SYS_access, "/proc/thread-self/children", 0) != 0) return false;
  sys::MappedVector<char> text;
  for_each_number_in(ProcPath("/proc/{}/task", parent).c_str(), [&](pid_t thread) {
    if (sys::read_proc(ProcPath("/proc/{}/task/{}/children", parent, thread).c_str(), text) != 0) return;
    for (std::string_view pids = text.bytes(); !pids.empty();) {
      if (const auto pid = static_cast<pid_t>(sys::take_number(pids))) children.push_back(pid);
    }
  });
  return true;
}

bool belongs_to_job(pid_t child, sys::JobMark own) {
  if (own && sys::JobMark::of(child) == own) return true;
  // One that has lost the mark, as under sudo, is the job's all the same.
  const std::optional<ProcessFacts> facts = facts_of(child);
  if (!facts || (facts->exit_signal != SIGCHLD && facts->name.view().starts_with("hkc"))) return false;
  if (facts->name.view() == "hkc-watch") return false;  // A root that is pid 1 has adopted it.
  return !own.is_root(facts->parent) || facts->start_ticks >= own.start_ticks();
}

// A main thread that has exited has neither memory nor a command line.
ProcPath path_in_live_thread(pid_t pid, const char* name) {
  pid_t live = pid;
  if (const std::optional<ProcessFacts> facts = facts_of(pid); facts && facts->state == 'Z')
    for_each_number_in(ProcPath("/proc/{}/task", pid).c_str(), [&](pid_t thread) { live = thread; });
  return ProcPath("/proc/{}/task/{}/{}", pid, live, name);
}

}  // namespace

std::optional<ProcessFacts> facts_of(pid_t pid) {
  char buffer[1024];
  std::string_view text = sys::read_proc(ProcPath("/proc/{}/stat", pid).c_str(), buffer);
  const size_t name_start = text.find('(') + 1;
  const size_t name_end = text.rfind(") ");
  if (name_start == 0 || name_end == std::string_view::npos) return std::nullopt;
  ProcessFacts facts{.name = sys::FixedText<32>("{}", text.substr(name_start, name_end - name_start))};
  text.remove_prefix(name_end + 2);
  facts.state = sys::take_word(text)[0];
  uint64_t field[53] = {};  // Numbered as in proc(5).
  for (size_t index = 4; index < std::size(field); ++index)
    field[index] = sys::to_number(sys::take_word(text));
  facts.parent = static_cast<pid_t>(field[4]);
  facts.group = static_cast<pid_t>(field[5]);
  facts.session = static_cast<pid_t>(field[6]);
  facts.threads = field[20];
  facts.start_ticks = field[22];
  facts.exit_signal = static_cast<int>(field[38]);
  if (facts.is_stopped())
    facts.stop_signal = field[52] >= SIGTSTP && field[52] <= SIGTTOU ? static_cast<int>(field[52]) : SIGSTOP;
  return facts;
}

void list_job_children(pid_t parent, sys::MappedVector<pid_t>& children) {
  siginfo_t any = {};
  if (parent == sys::own_pid() &&
      sys::call(SYS_waitid, P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT | __WALL, 0) == -ECHILD)
    return;
  const size_t before = children.size();
  if (!read_child_lists(parent, children)) {
    for_each_number_in("/proc", [&](pid_t pid) {
      if (facts_of(pid).value_or(ProcessFacts{}).parent == parent) children.push_back(pid);
    });
  }
  const sys::JobMark own = sys::JobMark::own();
  children.erase_from(std::remove_if(children.begin() + before, children.end(),
                                     [&](pid_t child) { return !belongs_to_job(child, own); }));
}

bool is_of_this_job(pid_t pid) {
  const sys::JobMark own = sys::JobMark::own();
  if (own && sys::JobMark::of(pid) == own) return true;
  return facts_of(pid).value_or(ProcessFacts{}).parent == sys::own_pid() && belongs_to_job(pid, own);
}

void list_marked_processes(sys::MappedVector<pid_t>& found) {
  const sys::JobMark own = sys::JobMark::own();
  if (!own) return;
  for_each_number_in("/proc", [&, self = sys::own_pid()](pid_t pid) {
    if (pid != self && sys::JobMark::of(pid) == own) found.push_back(pid);
  });
}

bool has_family() {
  sys::MappedVector<pid_t> found;
  list_job_children(sys::own_pid(), found);
  if (!found.empty()) return true;
  list_marked_processes(found);
  // An orphan that has ended is its new parent's concern.
  return std::ranges::any_of(found, [](pid_t pid) {
    const std::optional<ProcessFacts> facts = facts_of(pid);
    return facts && !facts->has_ended();
  });
}

bool catches_signal(pid_t pid, int number) {
  sys::MappedVector<char> status;
  sys::read_proc(ProcPath("/proc/{}/status", pid).c_str(), status);
  return (sys::number_after(status.bytes(), "\nSigCgt:", 16) & sys::signal_bit(number)) != 0;
}

bool has_loaded_hkc(pid_t pid) {
  sys::MappedVector<char> text;
  sys::read_proc(path_in_live_thread(pid, "maps").c_str(), text);
  return text.bytes().find("/libhkc") != std::string_view::npos ||
         text.bytes().find(" -w-p 00000000 00:00 0") != std::string_view::npos;
}

void show_that_hkc_is_loaded() {
  static constinit bool is_shown = false;
  if (!std::exchange(is_shown, true))
    sys::call(SYS_mmap, 0, sys::kPageSize, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

sys::FixedText<256> command_of(pid_t pid) {
  char buffer[255];
  std::string_view text = sys::read_proc(path_in_live_thread(pid, "cmdline").c_str(), buffer);
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  std::replace(buffer, buffer + text.size(), '\0', ' ');
  return sys::FixedText<256>("{}", text);
}

bool is_expendable(pid_t pid, const ProcessFacts& facts, std::string_view names) {
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(','));
    if (name.substr(0, kLongestName) == facts.name.view()) return true;
    names.remove_prefix(std::min(names.size(), name.size() + 1));
  }
  if (facts.name.view() != "hkc") return false;
  char buffer[PATH_MAX];
  std::string_view arguments = sys::read_proc(ProcPath("/proc/{}/cmdline", pid).c_str(), buffer);
  arguments.remove_prefix(arguments.find('\0') + 1);
  const std::string_view verb = arguments.substr(0, arguments.find('\0'));
  return verb == "checkpoint" || verb == "status" || verb == "suspend" || verb == "resume";
}

}  // namespace hkc::host
