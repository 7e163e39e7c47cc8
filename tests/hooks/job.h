// A program under libhkc that answers each line of its input with "result" and a number, on its standard
// error.
#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

class HookedJob : public testing::Test {
 protected:
  explicit HookedJob(TempDir::Place images = TempDir::Place::memory) : images_(images) {
    std::filesystem::create_directory(folder_);
  }

  void start(std::vector<std::string> argv = {built("programs/obey")}) {
    child_.emplace(Command{
        std::move(argv), {{"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_DIR", images_.path()}}, folder_});
    child_->await_err("result");
  }
  int order(const std::string& line) {
    child_->write_input(line + "\n");
    const std::string answer = child_->await_err("result ");
    return std::stoi(answer.substr(answer.find("result ") + 7));
  }
  void checkpoint() {
    constexpr std::string_view kSaved = "checkpoint saved: ";
    child_->signal(SIGUSR1);
    const std::string line = child_->await_err(kSaved);
    const size_t start = line.find(kSaved) + kSaved.size();
    image_ = line.substr(start, line.find(".hkc", start) + 4 - start);
  }
  void kill() {
    child_->signal(SIGKILL);
    child_->wait();
  }
  void restart(std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {built("bin/hkc-restart"), image_});
    child_.emplace(Command{flags});
  }
  Outcome finish() {
    child_->close_input();
    return child_->wait();
  }
  // The restarted program finds its input at an end.
  Outcome kill_and_restart() {
    kill();
    restart();
    return finish();
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string contents(const std::string& name) const { return read_file(path(name)).value(); }
  void put(const std::string& name, std::string_view text) const { write_file(path(name), text).value(); }

  TempDir top_;
  TempDir images_;
  std::string folder_ = std::filesystem::canonical(top_.path()) / "job";
  std::string image_;
  std::optional<Child> child_;
};

}  // namespace hkc::test
