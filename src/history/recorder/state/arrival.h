// Hands a file that a thread has just made to whichever thread next has the recorder's turn, so that the
// first needn't take a turn for it. It holds one file.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>

#include "src/history/recorder/state/known_files.h"

namespace hkc::history {

struct NewFile {
  uint32_t generation = 0;
  struct stat status = {};
  uint64_t name = 0;
  uint8_t uses = 0;
  Tally* tally = nullptr;

  void add_to(KnownFiles& files) const {
    if (KnownFile* file = files.add(status, name)) {
      file->is_new = true;
      file->old_end = 0;
      file->uses = uses;
      file->tally = tally;
    }
  }
};

class Arrival {
 public:
  // Any thread may call this. False if another file is waiting.
  bool offer(const NewFile& file) {
    if (Stage empty = Stage::empty; !stage_.compare_exchange_strong(empty, Stage::filling)) return false;
    file_ = file;
    stage_ = Stage::ready;
    return true;
  }

  void deliver(uint32_t generation, KnownFiles& files) {
    if (stage_ != Stage::ready) return;
    if (file_.generation == generation) file_.add_to(files);
    stage_ = Stage::empty;
  }

 private:
  enum class Stage : uint8_t { empty, filling, ready };

  std::atomic<Stage> stage_{Stage::empty};
  NewFile file_;
};

inline constinit Arrival arrival;

}  // namespace hkc::history
