// The application-level mode: named buffers, saved in the image format and read back by a fresh process.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "src/buffers/buffer.h"
#include "src/jobs/name.h"
#include "src/jobs/place.h"
#include "src/store/snapshot_folder.h"

namespace hkc::buffers {

// For one thread at a time. All of it fail()s on an error.
class Snapshots {
 public:
  void protect(const std::string& name, const Span& span);
  void unprotect(const std::string& name);

  image::Written take();
  // False if there is no snapshot. No buffer is touched until the whole file has been checked.
  bool recover();
  void discard();

 private:
  std::string job() const;
  store::SnapshotFolder folder() const;
  std::list<Buffer> find_buffers() const;

  // A script may run one program on many inputs, and each must have snapshots of its own.
  const std::string inherited_job_ = jobs::environment_value(jobs::kDerivedJobVariable);
  const std::string default_job_ =
      jobs::job_name("", jobs::own_command_line(), jobs::this_place(".").start_folder);
  const jobs::Task task_ = jobs::this_task();
  std::map<std::string, Span> spans_;
  bool has_checked_coder_ = false;
  std::optional<uint64_t> sequence_;  // Ranks count in step, through failures too.
};

}  // namespace hkc::buffers
