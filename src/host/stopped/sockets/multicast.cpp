// The kernel lists the groups of each interface, and a socket tells of any one whether it is a member.
#include "src/host/stopped/sockets/multicast.h"

#include <net/if.h>
#include <netinet/in.h>

#include <cstring>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/endpoint.h"

namespace hkc::host::files {
namespace {

struct Interface {
  uint32_t index = 0;
  std::string_view name;
};

void add_if_joined(int fd, const Interface& interface, const Endpoint& group,
                   std::vector<SocketOption>& options) {
  const int level = group.is_ipv4() ? IPPROTO_IP : IPPROTO_IPV6;
  group_filter question{.gf_interface = interface.index};
  group.address(group.domain()).copy(reinterpret_cast<char*>(&question.gf_group), sizeof question.gf_group);
  // The first answer says how many sources the second needs room for.
  for (;;) {
    std::string filter(GROUP_FILTER_SIZE(question.gf_numsrc), '\0');
    std::memcpy(filter.data(), &question, GROUP_FILTER_SIZE(0));
    socklen_t size = filter.size();
    if (getsockopt(fd, level, MCAST_MSFILTER, filter.data(), &size) != 0) return;
    const uint32_t sources = address_as<group_filter>(filter).gf_numsrc;
    if (std::exchange(question.gf_numsrc, sources) < sources) continue;
    std::string name(interface.name);
    name.resize(IF_NAMESIZE);
    return options.push_back({level, MCAST_MSFILTER, name + filter});
  }
}

}  // namespace

void add_multicast_groups(int fd, std::vector<SocketOption>& options) {
  // "1 lo : 1 V3", and then for each group a line that starts with a tab and its address.
  const std::string version4 = read_small_file(compose("{}/net/igmp", kOwnProc));
  Interface interface;
  for (const std::string_view line : split(version4, "\n")) {
    const std::vector<std::string_view> words = split(line, " \t:");
    if (words.size() < 2) continue;
    if (!line.starts_with('\t')) {
      interface = {static_cast<uint32_t>(sys::to_number(words[0])), words[1]};
      continue;
    }
    const sockaddr_in group{AF_INET, 0, {static_cast<uint32_t>(sys::to_number(words[0], 16))}, {}};
    add_if_joined(fd, interface, Endpoint::of({reinterpret_cast<const char*>(&group), sizeof group}),
                  options);
  }
  // "1 lo ff020000000000000000000000000001 ..."
  const std::string version6 = read_small_file(compose("{}/net/igmp6", kOwnProc));
  for (const std::string_view line : split(version6, "\n")) {
    const std::vector<std::string_view> words = split(line, " ");
    if (words.size() < 3 || words[2].size() != 32) continue;
    Endpoint group;
    for (size_t part = 0; part < group.host.size(); ++part)
      group.host[part] = ntohl(sys::to_number(words[2].substr(8 * part, 8), 16));
    add_if_joined(fd, {static_cast<uint32_t>(sys::to_number(words[0])), words[1]}, group, options);
  }
}

}  // namespace hkc::host::files
