// What the image, the flags and this machine can tell the review of an undo.
#pragma once

#include <set>

#include "src/history/undo/review.h"
#include "src/host/restart/rewind/history_choice.h"

namespace hkc::host::files {

class Surroundings final : public history::Circumstances {
 public:
  Surroundings(const Restoring& restoring, const HistoryChoice& choice, Liveness run);

  std::optional<std::string> find_writer(const struct stat& file) const override;
  bool is_in_history(const std::string& path) const override;
  bool is_verified(const std::string& path) const override { return verified_.contains(path); }
  bool may_be_missing(const std::string& path) const override;
  bool may_be_a_copy(const std::string& path, int64_t last_write_ns) const override;
  Stream as_stream(const std::string& path, const history::Inode& file, bool is_marked) const override;

  bool is_mapped(const std::string& path) const;

 private:
  const Restoring& restoring_;
  const HistoryChoice& choice_;
  const Liveness run_;
  // From the image's table, by their mapped paths.
  std::set<std::string> verified_;
  std::set<std::string> opened_by_name_;
  std::map<std::string, const File*> streams_;
  std::set<std::string> carried_;
};

}  // namespace hkc::host::files
