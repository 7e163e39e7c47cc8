#include "src/host/stopped/self/process_times.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "src/ids/ids.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

// Numbered as in proc(5).
enum StatField : size_t { kState = 3, kUser = 14, kSystem, kChildrensUser, kChildrensSystem, kStart = 22 };

struct Restored {
  pid_t pid;
  pid_t parent;
  ProcessTimes times;
};

// Never freed, since a restart may have interrupted a reader. Parents come before their children.
struct RestoredProcesses {
  uint64_t restart_ticks;  // A process that is younger only has the pid of one of them.
  std::span<const Restored> all;
};

constinit std::atomic<const RestoredProcesses*> restored{nullptr};

const Restored* find_restored(pid_t seen_pid) {
  const RestoredProcesses* processes = restored;
  if (processes == nullptr) return nullptr;
  const auto found = std::ranges::find(processes->all, seen_pid, &Restored::pid);
  return found != processes->all.end() ? &*found : nullptr;
}

void add_to(CpuTicks& sum, const CpuTicks& more) {
  sum.user += more.user;
  sum.system += more.system;
}

// Empty if the text ends before that field does.
std::string_view stat_field(std::string_view stat, size_t number) {
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string_view::npos) return {};
  stat.remove_prefix(name_end + 2);
  for (size_t at = kState, end = 0; (end = stat.find(' ')) != std::string_view::npos; ++at) {
    if (at == number) return stat.substr(0, end);
    stat.remove_prefix(end + 1);
  }
  return {};
}

ProcessTimes times_in(std::string_view stat, pid_t seen_pid) {
  const auto number = [&](size_t field) { return sys::to_number(stat_field(stat, field)); };
  ProcessTimes times{
      number(kStart), {number(kUser), number(kSystem)}, {number(kChildrensUser), number(kChildrensSystem)}};
  const Restored* earlier = find_restored(seen_pid);
  if (earlier == nullptr || times.start > restored.load()->restart_ticks) return times;
  times.start = earlier->times.start;
  add_to(times.own, earlier->times.own);
  add_to(times.children, earlier->times.children);
  add_to(times.children, earlier_ticks_of_reaped(seen_pid));
  return times;
}

// Not that of one of its threads, which has its own CPU times.
bool is_stat_of_process(int fd) {
  std::array<char, 64> room{};
  sys::call(SYS_readlink, sys::FixedText<48>("/proc/thread-self/fd/{}", fd).c_str(), room.data(),
            room.size() - 1);
  const std::string_view path = room.data();
  return path.starts_with("/proc/") && path.ends_with("/stat") &&
         path.find("/task/") == std::string_view::npos;
}

}  // namespace

ProcessTimes times_of(pid_t pid) {
  char buffer[1024];
  return times_in(sys::read_proc(sys::FixedText<32>("/proc/{}/stat", pid).c_str(), buffer),
                  ids::as_seen(pid));
}

void adopt_earlier_times(const HandOver& hand_over, const ProcessTimes& own) {
  sys::MappedVector<Restored> all;
  for_each_value(hand_over, [&](std::string_view name, std::string_view value) {
    const auto next = [&] { return sys::take_number(value); };
    while (name == kTimesKey && !value.empty()) {
      all.push_back({static_cast<pid_t>(next()),
                     static_cast<pid_t>(next()),
                     {next(), {next(), next()}, {next(), next()}}});
    }
  });
  if (all.empty()) all.push_back({ids::as_seen(sys::own_pid()), 0, own});
  // The last item's room holds the header.
  static_assert(sizeof(RestoredProcesses) <= sizeof(Restored));
  if (!all.push_back({})) return;
  const uint64_t now = sys::kernel_clock(CLOCK_BOOTTIME) / (sys::kSecond / 100);
  restored = new (&all.back()) RestoredProcesses{now, {all.data(), all.size() - 1}};
  all.forget();
}

bool has_earlier_times() { return restored != nullptr; }

CpuTicks earlier_ticks_of(pid_t seen_pid, bool with_reaped) {
  const Restored* process = find_restored(seen_pid);
  if (process == nullptr) return {};
  CpuTicks sum = process->times.own;
  if (with_reaped) {
    add_to(sum, process->times.children);
    add_to(sum, earlier_ticks_of_reaped(seen_pid));
  }
  return sum;
}

// One that is gone counts as waited for.
CpuTicks earlier_ticks_of_reaped(pid_t seen_pid) {
  const Restored* const top = find_restored(seen_pid);
  CpuTicks sum;
  if (top == nullptr) return sum;
  sys::MappedVector<pid_t> reapers;
  const std::span<const Restored> all = restored.load()->all;
  for (const Restored* each = top + 1; each < all.data() + all.size(); ++each) {
    if (each->parent != seen_pid && std::ranges::count(reapers, each->parent) == 0) continue;
    if (sys::call(SYS_kill, ids::as_real(each->pid), 0) != -ESRCH) continue;
    reapers.push_back(each->pid);
    add_to(sum, each->times.own);
    add_to(sum, each->times.children);
  }
  return sum;
}

size_t show_times_in(int fd, std::span<char> room, size_t size) {
  // The look of the text comes first, since asking what the file is takes a system call.
  const std::string_view start(room.data(), std::min<size_t>(size, 16));
  const size_t digits = start.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string_view::npos || !start.substr(digits).starts_with(" (") ||
      stat_field({room.data(), size}, kStart).empty() || !is_stat_of_process(fd))
    return size;
  const ProcessTimes times = times_in({room.data(), size}, static_cast<pid_t>(sys::to_number(start)));
  for (const auto& [field, value] : {std::pair{kStart, times.start},
                                     {kUser, times.own.user},
                                     {kSystem, times.own.system},
                                     {kChildrensUser, times.children.user},
                                     {kChildrensSystem, times.children.system}}) {
    const std::string_view old = stat_field({room.data(), size}, field);
    const sys::TextArgument number(value);
    const std::string_view text = number.view();
    if (size - old.size() + text.size() > room.size()) continue;
    char* const at = room.data() + (old.data() - room.data());
    std::memmove(at + text.size(), at + old.size(), room.data() + size - at - old.size());
    text.copy(at, text.size());
    size = size - old.size() + text.size();
  }
  return size;
}

}  // namespace hkc::host
