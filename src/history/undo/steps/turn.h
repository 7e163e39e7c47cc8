// A restart's turn at a history: it holds the lock, and adds records.
#pragma once

#include <memory>
#include <string>

#include "src/history/format/log.h"
#include "src/history/undo/timeline.h"

namespace hkc::history {

// Everything here fails by fail().
class Turn {
 public:
  // Waits for the lock. With `began`, it first makes the history if it has no epoch, starting at `epoch`.
  explicit Turn(const std::string& folder, const Record* began = nullptr, uint64_t epoch = 0);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  const std::string& folder() const { return folder_; }

  // Cuts off a torn end, which may begin anywhere if a machine has failed.
  void repair();
  Position append(const Record& record);
  void cancel(Position frame);
  void sync();

 private:
  struct Closer {
    void operator()(Log* log) const;
  };

  void check(int code) const;

  std::string folder_;
  std::unique_ptr<Log, Closer> log_;
};

// Whether a live process of the job has the history open.
bool is_in_use(const std::string& folder);

}  // namespace hkc::history
