// Puts spare hosts in the place of lost ones, in the words of mpirun or srun.
//
// Only the launcher knows how to reach a host. So a host counts as lost if the launcher can't run `true`
// there.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "src/base/settings/settings.h"

namespace hkc::jobs {

class Spares {
 public:
  using Words = std::vector<std::string>;
  // Execs a command, in a child.
  using Execute = std::function<void(const Words&)>;

  // Without supervision there are none.
  Spares(const Settings& settings, bool is_supervised);
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares();

  bool are_named() const { return is_named_; }

  // In these, `launcher` is the launcher's own words, and its files lie relative to `folder`.

  // Empty if it leaves the choice to a batch system, or names them in a way that hkc can't change.
  static Words hosts_of(const Words& launcher, const std::string& folder);
  // With the replacements so far. fail()s if a new host file can't be written.
  Words apply(const Words& launcher, const std::string& folder);
  // After a failure. Returns what has been lost and replaced, as in "the host b", or else an empty text.
  std::string replace_lost(const Words& launcher, const std::string& folder, const Execute& execute);

 private:
  std::string present_name(std::string host) const;
  bool reaches(const Words& launcher, const Words& hosts, const Execute& execute) const;
  Words find_lost(const Words& launcher, const Words& hosts, const Execute& execute) const;

  const Settings& settings_;
  const bool is_named_;
  Words left_;
  std::map<std::string, std::string> replacements_;
  std::map<std::string, std::string> host_files_;  // That this has written, by their contents.
};

}  // namespace hkc::jobs
