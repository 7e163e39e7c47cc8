// A job script in a scratch folder, with the gates of programs/counter.c.
#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <thread>

#include "src/control/client.h"
#include "src/store/listing.h"
#include "tests/mpi/support/job.h"

namespace hkc::test {

inline void await_true(const std::function<bool()>& holds, std::string_view what) {
  for (const auto deadline = std::chrono::steady_clock::now() + kPatience; !holds();) {
    if (std::chrono::steady_clock::now() > deadline) fail(error("waited in vain for {}", what));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// In the script, $MPIRUN lacks only -n, $COUNTER is the program, and `gate NAME` is a gate of the script's
// own.
class Script {
 public:
  using Files = std::map<std::string, std::string>;

  explicit Script(const std::string& text) {
    // No restart undoes changes in a cache.
    std::filesystem::create_directories(gates_);
    write_file(folder / "job.sh", R"sh(
      gate() { : >"$GATES/$1.reached"; until [ -e "$GATES/$1.go" ]; do sleep 0.02; done; }
      export -f gate
      mkdir -p out && cd out
    )sh" + text)
        .value();
  }

  Words command(const Words& flags) const {
    return Words{built("bin/hkc"), "run"} + flags + Words{"--", "bash", "job.sh"};
  }

  Environment environment() const {
    return {{"GATES", gates_},
            {"COUNTER", built("programs/steps_counter")},
            {"MPIRUN", mpi_program("mpirun") + " --oversubscribe --bind-to none"}};
  }

  MpiJob start(const Words& flags, Environment more = {}) const {
    more.merge(environment());
    return MpiJob(command(flags), folder, more);
  }

  void reach(const std::string& gate) const {
    await_true([&] { return std::filesystem::remove(gates_ + "/" + gate + ".reached"); }, gate);
  }
  void open(const std::string& gate) const { write_file(gates_ + "/" + gate + ".go", "").value(); }
  void close(const std::string& gate) const { std::filesystem::remove(gates_ + "/" + gate + ".go"); }

  // What it has written, by name.
  Files files() const {
    Files found;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "out"))
      found[entry.path().filename()] = read_file(entry.path()).value();
    return found;
  }

  std::vector<store::ListedImage> images() const { return store::list_folder(folder / "hkc-images").value(); }

  const TempDir folder{TempDir::Place::memory};

 private:
  const std::string gates_ = folder / "__pycache__";
};

// The files of a run without hkc.
inline Script::Files undisturbed(const std::string& text, const Words& gates) {
  const Script script(text);
  for (const std::string& gate : gates) script.open(gate);
  MpiJob job({"bash", "job.sh"}, script.folder, script.environment());
  job.close_input();
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return script.files();
}

inline std::vector<pid_t> descendants_of(pid_t top) {
  const std::multimap<pid_t, pid_t> children = control::family_tree();
  std::vector<pid_t> found{top};
  for (size_t index = 0; index < found.size(); ++index) {
    for (auto [child, end] = children.equal_range(found[index]); child != end; ++child)
      found.push_back(child->second);
  }
  found.erase(found.begin());
  return found;
}

inline pid_t descendant_named(pid_t top, const std::string& name) {
  for (const pid_t pid : descendants_of(top)) {
    if (const auto found = read_file(fmt::format("/proc/{}/comm", pid)); found && *found == name + "\n")
      return pid;
  }
  fail(error("the job has no process named {}", name));
}

}  // namespace hkc::test
