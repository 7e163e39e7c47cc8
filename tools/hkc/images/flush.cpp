// hkc flush: saves this node's images before the node is given up.
#include "src/store/levels/flush.h"

#include "src/base/directory.h"
#include "src/base/log.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"

namespace hkc::cli {
namespace {

int flush(const Arguments& arguments) {
  const Settings settings = load_settings(setting_variables()).value();
  const std::string folder = arguments.has("DIR") ? arguments["DIR"] : settings.dir;
  list_directory(folder).value();
  const auto folders = store::Folders::find(folder, settings.local_dir, store::node_name(settings));
  const std::vector<std::string> flushed = store::flush_node(folders, settings.flush_rate);
  for (const std::string& path : flushed) print_line(path);
  if (flushed.empty()) log_info("{} holds no new image that {} lacks", folders.node, folder);
  return 0;
}

}  // namespace

Command flush_command() {
  return {"flush",
          "Copy this node's part of the newest checkpoint from HKC_LOCAL_DIR to the shared folder",
          {{"DIR", "", "The shared folder; by default HKC_DIR"}},
          flush};
}

}  // namespace hkc::cli
