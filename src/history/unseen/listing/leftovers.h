// For a restart: the watches (../watch.h) on programs that were still running when the job died.
#pragma once

#include <string>
#include <string_view>

#include "src/history/unseen/listing/listing.h"
#include "src/sys/io.h"

namespace hkc::history {

// The folder of watches, in that of an epoch.
inline constexpr const char* kWatchFolder = "unseen";

// Calls `visit(path, program)` for each path that such a program may have changed.
template <class Visit>
void for_each_unseen_change(const std::string& epoch_folder, const Visit& visit) {
  const std::string folder = epoch_folder + "/" + kWatchFolder;
  const ChangeVisitor pass_on = [](const void* context, std::string_view path, std::string_view program) {
    (*static_cast<const Visit*>(context))(path, program);
  };
  sys::for_each_name(folder.c_str(), [&](std::string_view name) {
    find_changes((folder + "/" + std::string(name)).c_str(), pass_on, &visit);
  });
}

// Once the files have been put back, after which they would all seem changed.
inline void drop_watches(const std::string& epoch_folder) {
  const std::string folder = epoch_folder + "/" + kWatchFolder;
  sys::for_each_name(folder.c_str(), [&](std::string_view name) {
    sys::call(SYS_unlink, (folder + "/" + std::string(name)).c_str());
  });
}

}  // namespace hkc::history
