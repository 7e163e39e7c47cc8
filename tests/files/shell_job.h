// A job that is a shell under libhkc, and runs the commands that a test sends it.
#pragma once

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <optional>

#include "src/base/directory.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

// What each path below a folder holds, with its type and mode.
using Listing = std::map<std::string, std::string>;

inline Listing list_tree(const std::string& folder) {
  Listing listing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    struct stat status{};
    lstat(entry.path().c_str(), &status);
    const std::string held = S_ISREG(status.st_mode)   ? read_file(entry.path()).value()
                             : S_ISLNK(status.st_mode) ? std::filesystem::read_symlink(entry.path()).string()
                                                       : "";
    listing[entry.path().lexically_relative(folder)] = fmt::format("{:o} {}", status.st_mode, held);
  }
  return listing;
}

class ShellJob : public testing::Test {
 protected:
  explicit ShellJob(TempDir::Place images = TempDir::Place::usual) : images_(images) {
    child_.emplace(
        Command{{"/bin/sh", "-c", "echo step 0; while read -r c; do eval \"$c\"; echo step $?; done"},
                {{"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_DIR", images_.path()}},
                folder_.path()});
    child_->await_out("step");
  }

  void job(const std::string& command) {
    child_->write_input(command + "\n");
    EXPECT_EQ(child_->await_out("step"), "step 0") << command;
  }
  // The same for a process that is no part of the job.
  void other(const std::string& command) const {
    const Outcome outcome = run({{"/bin/sh", "-c", command}, {}, folder_.path()});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  std::string checkpoint() {
    constexpr std::string_view kSaved = "checkpoint saved: ";
    child_->signal(SIGUSR1);
    const std::string line = child_->await_err(kSaved);
    const size_t start = line.find(kSaved) + kSaved.size();
    return line.substr(start, line.find(".hkc") + 4 - start);
  }
  void kill() {
    child_->signal(SIGKILL);
    child_->wait();
  }
  Outcome finish() {
    child_->close_input();
    return child_->wait();
  }

  static Command restart_command(const std::string& image, std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {built("bin/hkc-restart"), image});
    return {flags};
  }
  void restart(const std::string& image, const std::vector<std::string>& flags = {}) {
    child_.emplace(restart_command(image, flags));
    job(":");
  }
  // The restarted shell finds no more commands, and ends.
  static Outcome rewind(const std::string& image, const std::vector<std::string>& flags = {},
                        const std::string& fault = "none") {
    Command command = restart_command(image, flags);
    command.env["HKC_FAULT"] = fault;
    return run(command);
  }

  Listing tree() const { return list_tree(folder_.path()); }
  std::string contents(const std::string& name) const { return read_file(folder_ / name).value(); }
  std::string beside_images(std::string_view extension) const {
    for (const std::string& name : list_directory(images_.path()).value())
      if (name.ends_with(extension)) return images_ / name;
    fail(error("the image folder has no {}", extension));
  }
  // What the `serial`th restart that set anything aside has kept of the job's `name`.
  std::string undone(const std::string& name, int serial = 1) const {
    return read_file(fmt::format("{}/{}{}", beside_images(".undone"), serial, folder_ / name)).value();
  }

  TempDir folder_;
  TempDir images_;
  std::optional<Child> child_;
};

}  // namespace hkc::test
