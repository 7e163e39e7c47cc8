#include "src/jobs/launch/steps/inheritance.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "src/base/log.h"
#include "src/ranks/libraries.h"

namespace hkc::jobs::steps {
namespace {

std::map<std::string, std::string> by_name(const Words& environment) {
  std::map<std::string, std::string> entries;
  for (const std::string& entry : environment) entries.emplace(entry.substr(0, entry.find('=')), entry);
  return entries;
}

std::string without_hkc(std::string preloads) {
  std::ranges::replace(preloads, ':', ' ');
  std::string rest;
  std::istringstream words(preloads);
  for (std::string word; words >> word;) {
    if (word.find("libhkc") == std::string::npos && word.find(ranks::kStandInFolder) == std::string::npos)
      rest += (rest.empty() ? "" : ":") + word;
  }
  return rest;
}

std::vector<char*> as_list(const Words& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (const std::string& word : words) list.push_back(const_cast<char*>(word.c_str()));
  list.push_back(nullptr);
  return list;
}

}  // namespace

Words allocation_in(const Words& environment) {
  constexpr std::array kPrefixes{
      "SLURM",          "PBS_",        "LSB_", "PE_HOSTFILE=", "CUDA_VISIBLE_DEVICES=",
      "SSH_AUTH_SOCK=", "KRB5CCNAME=", "HKC_"};
  Words entries;
  std::ranges::copy_if(environment, back_inserter(entries), [&](const std::string& entry) {
    return std::ranges::any_of(kPrefixes, [&](const char* prefix) { return entry.starts_with(prefix); });
  });
  return entries;
}

void drop_what_is_unchanged(Inheritance& script, const Inheritance& own) {
  std::erase_if(script.limits, [&](const Limit& limit) {
    return std::ranges::any_of(own.limits, [&](const Limit& each) {
      return each.resource == limit.resource && each.soft == limit.soft;
    });
  });
  if (script.nice == own.nice) script.nice.reset();
  if (script.cpus == own.cpus) script.cpus.clear();
}

Words on_present_allocation(const Words& script, const Words& first, const Words& present) {
  std::map<std::string, std::string> entries = by_name(script);
  std::map<std::string, std::string> before = by_name(first);
  std::erase_if(before, [&](const auto& each) {
    const auto kept = entries.find(each.first);
    return kept != entries.end() && kept->second == each.second && (entries.erase(kept), true);
  });
  // What is left of `before`, the script has changed or unset.
  for (const auto& [name, entry] : by_name(present)) {
    if (!before.contains(name)) entries.emplace(name, entry);
  }
  Words merged;
  for (const auto& [name, entry] : entries) merged.push_back(entry);
  return merged;
}

void set_limits(const std::vector<Limit>& limits) {
  for (const Limit& wanted : limits) {
    rlimit limit{};
    const auto resource = static_cast<__rlimit_resource>(wanted.resource);
    getrlimit(resource, &limit);
    limit.rlim_cur = std::min<rlim_t>(wanted.soft, limit.rlim_max);
    setrlimit(resource, &limit);
  }
}

void become_launcher(const Words& command, const Inheritance& script, const Inheritance& own) {
  constexpr std::string_view kPreload = "LD_PRELOAD=";
  if (chdir(script.folder.c_str()) != 0) fail(os_error("can't enter {}", printable(script.folder)));
  umask(script.umask);
  set_limits(own.limits);
  set_limits(script.limits);
  if (script.nice) setpriority(PRIO_PROCESS, 0, *script.nice);
  if (!script.cpus.empty())
    sched_setaffinity(0, script.cpus.size(), reinterpret_cast<const cpu_set_t*>(script.cpus.data()));
  Words environment;
  for (const std::string& entry : script.environment) {
    if (!entry.starts_with(kPreload)) {
      if (!entry.starts_with("_HKC_")) environment.push_back(entry);
    } else if (const std::string rest = without_hkc(entry.substr(kPreload.size())); !rest.empty()) {
      environment.push_back(std::string(kPreload) + rest);
    }
  }
  execve(command[0].c_str(), as_list(command).data(), as_list(environment).data());
  fail(os_error("can't run {}", printable(command[0])));
}

}  // namespace hkc::jobs::steps
