// A scratch folder with a history, and libc's calls wrapped as the hooks wrap them.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "src/base/codec.h"
#include "src/base/file.h"
#include "src/history/format/frames.h"
#include "src/history/recorder/epochs.h"
#include "src/history/recorder/recorder.h"
#include "tests/support/paths.h"

namespace hkc::history {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Kind = Change::Kind;

inline std::string contents_of(const std::string& path) { return read_file(path).value(); }

struct Logged : Record {
  uint64_t offset = 0;
  std::string data;
};

inline std::vector<Logged> read_log(const std::string& path) {
  const std::string bytes = contents_of(path);
  std::vector<Logged> records;
  uint64_t at = 0;
  while (const std::optional<Frame> frame = frame_at(bytes, at)) {
    records.push_back({decode<Record>(frame->record, "a record"), at, std::string(frame->data)});
    at = frame->next;
  }
  return records;
}

long hooked(const Change& change, const auto& call) {
  for (;;) {
    begin(change);
    const long result = call();
    if (!end(result)) return result;
  }
}

inline Fd hooked_open(const std::string& path, int flags) {
  return Fd(static_cast<int>(hooked({.kind = Kind::open, .at = {.path = path.c_str()}, .flags = flags},
                                    [&] { return open(path.c_str(), flags, 0644); })));
}

inline long hooked_write(const Fd& file, std::string_view data, int64_t offset = Change::kAtFileOffset) {
  const int fd = file.get();
  return hooked({.fd = fd, .offset = offset, .length = data.size()}, [&] {
    return offset < 0 ? write(fd, data.data(), data.size()) : pwrite(fd, data.data(), data.size(), offset);
  });
}

inline long hooked_remove(const std::string& path) {
  return hooked({.kind = Kind::remove, .at = {.path = path.c_str()}}, [&] { return remove(path.c_str()); });
}

inline long hooked_rename(const std::string& from, const std::string& to) {
  return hooked({.kind = Kind::rename, .at = {.path = from.c_str()}, .to = {.path = to.c_str()}},
                [&] { return rename(from.c_str(), to.c_str()); });
}

// Runs `work` in a forked child, and gives its status as a shell would. A failed expectation gives 1.
inline int in_child(const auto& work) {
  note_child();
  const pid_t child = fork();
  if (child == 0) {
    note_forked();
    work();
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

class Recording : public ::testing::Test {
 protected:
  ~Recording() override {
    stop_recording();
    on_checkpoint_wanted(nullptr);
  }

  std::string at(std::string_view name) const { return root_ + "/" + std::string(name); }
  std::string folder() const { return at("history"); }
  std::string in_epoch(const std::string& name) const {
    return fmt::format("{}/{}/{}", folder(), epoch_, name);
  }

  std::string make(std::string_view name, std::string_view data) const {
    std::ofstream(at(name)) << data;
    return at(name);
  }

  void checkpoint(uint64_t limit = 0) {
    set_options({"+/dev\n+/proc\n+alone\n-" + root_, limit});
    prepare_for_snapshot();
    const Begun begun = begin_epoch(folder(), ++last_id_);
    ASSERT_EQ(begun.error, 0);
    epoch_ = begun.epoch;
    finish_notes();
  }

  std::vector<Logged> records() const { return read_log(in_epoch("log")); }
  std::vector<Logged> records(Action action) const {
    std::vector<Logged> all = records();
    std::erase_if(all, [&](const Logged& record) { return record.action != action; });
    return all;
  }

  // Such as "renamed a b", for the records that concern names.
  std::vector<std::string> name_changes() const {
    std::vector<std::string> lines;
    for (const Logged& record : records()) {
      const std::string path = record.path.substr(std::min(record.path.size(), root_.size() + 1));
      if (record.action == Action::created) lines.push_back("created " + path);
      if (record.action == Action::discarded) lines.push_back("discarded " + path);
      if (record.action == Action::removed) lines.push_back("removed " + path);
      if (record.action == Action::renamed)
        lines.push_back("renamed " + path + " " + record.other.substr(root_.size() + 1));
      if (record.action == Action::cancelled) lines.emplace_back("cancelled");
      if (record.action == Action::lost) lines.push_back("lost " + path);
    }
    return lines;
  }

  // What the file held when the epoch began, by its present contents and the log.
  std::string undone(const std::string& path) const {
    std::string bytes = contents_of(path);
    const std::vector<Logged> all = records();
    for (auto record = all.rbegin(); record != all.rend(); ++record) {
      if (record->path != path) continue;
      if (record->action == Action::touched) bytes.resize(record->before.size);
      if (record->action != Action::overwritten) continue;
      const std::string old = record->other.empty()
                                  ? record->data
                                  : contents_of(in_epoch("kept/" + record->other)).substr(record->number);
      EXPECT_EQ(old.size(), record->length);
      bytes.resize(std::max<size_t>(bytes.size(), record->number + old.size()));
      bytes.replace(record->number, old.size(), old);
    }
    return bytes;
  }

  Tally tally_of(const Record& record) const {
    Tally tally;
    const std::string bytes = contents_of(in_epoch("tally." + record.other));
    std::memcpy(&tally, bytes.substr(record.number * sizeof tally, sizeof tally).data(), sizeof tally);
    return tally;
  }

  test::TempDir scratch_{test::TempDir::Place::memory};
  std::string root_ = fs::canonical(scratch_.path());
  uint64_t epoch_ = 0;
  uint64_t last_id_ = 0;
};

}  // namespace hkc::history
