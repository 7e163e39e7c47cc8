#include "src/host/stopped/self/outset.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "src/base/hash.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

constinit Outset settled;
constinit bool is_settled = false;
constinit std::array<char, 320> outset_text{};

void write_outset_entry() {
  outset_text = {};
  sys::format_into(
      outset_text, "{}={},{},{},{},{},{},{},{}",
      {kOutsetVariable, sys::in_hex(settled.cpus), sys::in_hex(settled.credentials),
       sys::in_hex(settled.confinement), sys::in_hex(settled.filters), sys::in_hex(settled.priority),
       sys::in_hex(settled.policy), sys::in_hex(settled.io_priority), settled.is_only_user});
  for (const uint32_t limit : settled.limits)
    sys::format_into(std::span(outset_text).subspan(strlen(outset_text.data())), ",{}", {sys::in_hex(limit)});
}

bool is_privileged(std::string_view status) {
  const auto has_several = [&](std::string_view key) {
    std::string_view ids = status_field(status, key);
    const uint64_t real = sys::take_number(ids);
    return sys::take_number(ids) != real || sys::take_number(ids) != real;
  };
  return sys::number_after(status, "\nCapPrm:", 16) != 0 || has_several("\nUid:") || has_several("\nGid:");
}

void measure_outset(bool may_be_privileged) {
  sys::MappedVector<char> status;
  read_own_status(status);
  settled = {present_cpus(),
             may_be_privileged && is_privileged(status.bytes()) ? present_credentials(status.bytes()) : 0,
             present_confinement(),
             filters_in(status.bytes()),
             present_priority(),
             present_policy(),
             present_io_priority()};
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
    settled.limits[resource] = present_limit(resource);
}

// Not by getenv, since bash has one of its own, which is not ready before its main.
bool inherit_outset() {
  const std::string_view name = kOutsetVariable;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (**entry != name[0]) continue;
    std::string_view text = *entry;
    if (!text.starts_with(name) || text.size() <= name.size() + 1 || text[name.size()] != '=') continue;
    text.remove_prefix(name.size() + 1);
    for (uint64_t* field : {&settled.cpus, &settled.credentials, &settled.confinement, &settled.filters,
                            &settled.priority, &settled.policy, &settled.io_priority, &settled.is_only_user})
      *field = sys::take_number(text, 16);
    for (uint32_t& limit : settled.limits) limit = sys::take_number(text, 16);
    // A launcher may have copied the variable to another machine, where no job has marked the process.
    return static_cast<bool>(sys::JobMark::own());
  }
  return false;
}

}  // namespace

const Outset& outset() {
  if (!is_settled) {
    if (!inherit_outset()) measure_outset(true);
    write_outset_entry();
    is_settled = true;
  }
  return settled;
}

void renew_outset(bool will_drop_capabilities) {
  measure_outset(!will_drop_capabilities);
  settled.is_only_user = will_drop_capabilities ? 1 : 0;
  write_outset_entry();
}

void note_launchers_limit(int resource) {
  settled.limits[resource] = present_limit(resource);
  write_outset_entry();
}

void note_hidden_confinement() {
  outset();
  settled.confinement = 0;
  write_outset_entry();
}

const char* outset_entry() {
  outset();
  return outset_text.data();
}

uint64_t present_cpus() {
  cpu_set_t cpus = {};
  sys::call(SYS_sched_getaffinity, 0, sizeof cpus, &cpus);
  return hash_bytes(&cpus, sizeof cpus).low;
}

uint64_t present_credentials(std::string_view status) {
  uint64_t sum = 0;
  for (const char* key :
       {"\nUid:", "\nGid:", "\nGroups:", "\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapBnd:", "\nCapAmb:"}) {
    const std::string_view field = status_field(status, key);
    sum = hash_bytes(field.data(), field.size(), sum).low;
  }
  return sum;
}

uint64_t present_confinement() {
  uint64_t sum = 0;
  for (const char* path :
       {"/", "/proc/thread-self/ns/user", "/proc/thread-self/ns/mnt", "/proc/thread-self/ns/net",
        "/proc/thread-self/ns/ipc", "/proc/thread-self/ns/uts", "/proc/thread-self/ns/pid_for_children"}) {
    struct stat status = {};
    sys::call(SYS_stat, path, &status);
    // Linux numbers its namespaces from here on. gVisor makes up other numbers for each thread.
    if (path[1] != '\0' && status.st_ino < 0xefff'0000) continue;
    const uint64_t identity[] = {status.st_dev, status.st_ino};
    sum = hash_bytes(identity, sizeof identity, sum).low;
  }
  char room[16];
  const std::string_view login = sys::read_proc("/proc/thread-self/loginuid", room);
  return hash_bytes(login.data(), login.size(), sum).low;
}

uint64_t present_filters() {
  if (sys::call(SYS_prctl, PR_GET_SECCOMP) == 0) return 0;
  sys::MappedVector<char> status;
  read_own_status(status);
  return filters_in(status.bytes());
}

uint32_t present_limit(int resource) {
  rlimit limit = {};
  sys::call(SYS_getrlimit, resource, &limit);
  return static_cast<uint32_t>(hash_bytes(&limit, sizeof limit, 0).low);
}

uint64_t present_priority() { return sys::call(SYS_getpriority, PRIO_PROCESS, 0); }

uint64_t present_policy() {
  sched_param rank = {};
  sys::call(SYS_sched_getparam, 0, &rank);
  return static_cast<uint64_t>(sys::call(SYS_sched_getscheduler, 0)) << 32U | rank.sched_priority;
}

uint64_t present_io_priority() { return sys::call(SYS_ioprio_get, kIoPriorityOfThread, 0); }

uint64_t filters_in(std::string_view status) {
  return std::max<uint64_t>(sys::number_after(status, "\nSeccomp_filters:"),
                            sys::number_after(status, "\nSeccomp:") != 0 ? 1 : 0);
}

std::string_view status_field(std::string_view status, std::string_view key) {
  const size_t at = status.find(key);
  status.remove_prefix(at == std::string_view::npos ? status.size() : at + key.size());
  return sys::take_line(status);
}

void read_own_status(sys::MappedVector<char>& status) { sys::read_proc("/proc/thread-self/status", status); }

}  // namespace hkc::host
