#include "tools/hkc/images/processes.h"

#include <array>
#include <map>

#include "src/base/process/drawing.h"

namespace hkc::cli {

std::vector<host::Member> members_of(const image::Reader& image) {
  if (image.find(host::kTreeSection) == nullptr) return {};
  return decode<host::Tree>(image.blob(host::kTreeSection).value(), "the image's list of processes").members;
}

std::string_view name_of(host::Member::State state) {
  return std::array{"running", "stopped", "ended", "not saved"}[static_cast<size_t>(state)];
}

std::vector<std::string> draw_members(const std::vector<host::Member>& members) {
  std::map<pid_t, unsigned> depths;
  std::vector<DrawnProcess> drawn;
  for (const host::Member& member : members) {
    const unsigned depth = depths[member.pid] = member.parent == 0 ? 0 : depths[member.parent] + 1;
    drawn.push_back({depth, member.pid, member.command.empty() ? member.name : member.command,
                     member.state == host::Member::State::running ? "" : name_of(member.state)});
  }
  return draw_process_tree(drawn);
}

}  // namespace hkc::cli
