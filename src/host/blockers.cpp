// What can be said of a snapshot without stopping any thread.
#include "src/host/family_blockers.h"
#include "src/host/file_blockers.h"
#include "src/host/process.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/ipc_saver.h"
#include "src/host/stopped/memory/mapped_file.h"
#include "src/host/stopped/self/sandbox.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

std::vector<Error> memory_blockers() {
  sys::MappedVector<char> maps;
  sys::read_proc("/proc/thread-self/maps", maps);
  for (std::string_view text = maps.bytes(); !text.empty();) {
    Refusal refusal;
    if (backing_of(take_mapping(text), refusal) == Backing::unsupported) return {refusal.error()};
  }
  return {};
}

std::optional<Error> sandbox_blocker() {
  sys::MappedVector<char> status;
  sys::read_proc("/proc/self/status", status);
  SavedSandbox own;
  own.capture();
  Refusal refusal;
  return check_sandbox(status.bytes(), refusal) && own.check(refusal) ? std::nullopt
                                                                      : std::optional(refusal.error());
}

}  // namespace

std::vector<Error> blockers() {
  const std::vector<Relative> relatives = list_relatives();
  std::set<std::string> shared;
  std::vector<Error> found = relatives.empty() ? std::vector<Error>() : family_blockers(relatives, shared);
  // Where a pipe or a socket leads is not for this process alone to say.
  std::vector<int> skip;
  for (const int fd : relatives.empty() ? skip : files::list_fds().value_or(skip)) {
    const std::string link = files::read_link(files::path_of_fd(fd));
    struct stat status{};
    if (fstat(fd, &status) == 0 &&
        (S_ISSOCK(status.st_mode) || (S_ISFIFO(status.st_mode) && shared.contains(link))))
      skip.push_back(fd);
  }
  for (Error& blocker : files::blockers(settings().sockets, skip)) found.push_back(std::move(blocker));
  for (Error& blocker : memory_blockers()) found.push_back(std::move(blocker));
  if (const std::optional<Error> blocker = sandbox_blocker()) found.push_back(*blocker);
  for (Error& blocker : files::ipc_blockers()) found.push_back(std::move(blocker));
  return found;
}

uint64_t likely_image_bytes() {
  sys::MappedVector<char> listing;
  sys::read_proc("/proc/thread-self/status", listing);
  uint64_t bytes = 0;
  for (const char* key : {"\nRssAnon:", "\nRssShmem:", "\nVmSwap:"})
    bytes += 1024 * sys::number_after(listing.bytes(), key);
  const PathBuffer program = program_path();
  sys::read_proc("/proc/thread-self/maps", listing);
  for (std::string_view text = listing.bytes(); !text.empty();) {
    const Mapping mapping = take_mapping(text);
    Refusal unused;
    const bool is_file =
        mapping.protection != PROT_NONE && backing_of(mapping, unused) == Backing::private_file;
    if (is_file && file_travels(mapping, program.data())) bytes += mapping.size;
  }
  return bytes;
}

}  // namespace hkc::host
