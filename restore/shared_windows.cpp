#include "restore/shared_windows.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <random>

#include "src/base/bytes.h"
#include "src/base/log.h"
#include "src/host/records/shared_windows.h"

namespace hkc::restore {
namespace {

constexpr const char* kPlaceAsBefore = "place the ranks as they were, so that these are on one host again";

struct WindowHolder {
  uint32_t rank;
  std::string host;
  uint64_t saved_bytes;
  std::string new_name;  // If it is the one to make the file.
};

// By the window's name in the images. The first holder has the contents.
using WindowHolders = std::map<std::string, std::vector<WindowHolder>>;

WindowHolders gather_holders(Rank& rank, const std::map<std::string, uint64_t>& own) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  std::random_device random;
  BytesOut out;
  for (const auto& [name, size] : own)
    out.put_text(name).put_text(host).put(size).put(uint64_t{random()} << 32 | random());
  const std::vector<std::string> all = rank.all_gather(out.bytes());
  WindowHolders windows;
  for (uint32_t each = 0; each < all.size(); ++each) {
    for (BytesIn in(all[each]); !in.rest().empty();) {
      std::vector<WindowHolder>& holders = windows[std::string(in.get_text())];
      holders.push_back({each, std::string(in.get_text()), in.get<uint64_t>(),
                         host::shared_window_name(in.get<uint64_t>())});
      if (holders.back().saved_bytes > holders.front().saved_bytes)
        std::swap(holders.back(), holders.front());
    }
  }
  return windows;
}

Status check_holders(const std::vector<WindowHolder>& holders) {
  const WindowHolder& first = holders.front();
  if (holders.size() > 1 && first.saved_bytes == 0)
    return error("no image holds the contents of a shared MPI window, since the program had closed its file");
  for (const WindowHolder& other : holders) {
    if (other.host == first.host) continue;
    return error(
               "ranks {} and {} share a window from MPI_Win_allocate_shared, and would now run on {} and {}",
               first.rank, other.rank, printable(first.host), printable(other.host))
        .advise(kPlaceAsBefore);
  }
  return {};
}

Fd open_window_file(const WindowHolder& maker, bool makes) {
  Fd file(shm_open(maker.new_name.c_str(), O_RDWR | (makes ? O_CREAT | O_EXCL : 0), S_IRUSR | S_IWUSR));
  if (file) return file;
  if (makes) fail(os_error("can't make the memory of a shared MPI window in /dev/shm"));
  fail(os_error("it shares a window from MPI_Win_allocate_shared with rank {}, whose /dev/shm it can't reach",
                maker.rank)
           .advise(kPlaceAsBefore));
}

}  // namespace

Status share_windows_again(Rank& rank, host::files::Restorer& files) {
  const std::map<std::string, uint64_t> own = files.shared_windows();
  const WindowHolders windows = gather_holders(rank, own);
  if (windows.empty()) return {};
  for (const auto& [name, holders] : windows) {
    if (Status fit = check_holders(holders); !fit) return fit;
  }
  std::vector<std::string> names;
  const auto open_all = [&](bool makes) {
    for (const auto& [name, size] : own) {
      const WindowHolder& maker = windows.at(name).front();
      if ((maker.rank == rank.rank()) != makes) continue;
      files.give_shared_window(name, open_window_file(maker, makes), makes);
      // The old name is left over if the job was killed while it made the window.
      if (makes) names.insert(names.end(), {maker.new_name, name});
    }
  };
  Status all = rank.agree(attempt([&] { open_all(true); }));
  if (all) all = rank.agree(attempt([&] { open_all(false); }));
  for (const std::string& name : names) shm_unlink(name.c_str());
  return all;
}

}  // namespace hkc::restore
