#include "src/host/stopped/files/epoch.h"

#include <unistd.h>

#include <climits>

#include "src/history/recorder/epochs.h"
#include "src/history/repeats/repeats.h"
#include "src/host/records/files.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/run_lock.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/memory/mapped_file.h"
#include "src/sys/proc.h"

namespace hkc::host::files {
namespace {

// It asks /proc, since a restart may have moved the files.
bool note_writable_mappings() {
  sys::MappedVector<char> maps;
  if (const long result = sys::read_proc("/proc/thread-self/maps", maps)) {
    errno = static_cast<int>(-result);
    return false;
  }
  for (std::string_view text = maps.bytes(); !text.empty();) {
    const Mapping mapping = take_mapping(text);
    if (!mapping.shared || (mapping.protection & PROT_WRITE) == 0 || mapping.deleted()) continue;
    const PathBuffer path = path_of(mapping);
    struct stat status{};
    if (sys::call(SYS_stat, path.data(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    history::note_shared_mapping(path.data(), mapping.offset, mapping.size,
                                 static_cast<uint64_t>(status.st_size) <= kLargestCopiedMapping,
                                 mapping.start);
  }
  return true;
}

}  // namespace

int begin_epoch(const EpochRequest& request, bool has_writable_mappings, LateSteps& late, Records& records) {
  // A child that lives through a checkpoint goes on writing files that this process knows nothing of.
  if (history::may_have_had_relatives()) note_unseen_writer();
  if (request.folder.empty()) return 0;
  const history::Begun begun = history::begin_epoch(request.folder, request.id);
  int failure = begun.error;
  const auto note = [&](int fd, bool now, const auto& step) {
    late.add(fd, "note it in the file history", step);
    if (now && failure == 0 && !step()) failure = errno;
  };
  for (const Description& description : records.descriptions) {
    // A stream that is a pipe now may be a file after a restart.
    const bool is_stream = description.kind == KindId::stdio;
    if (!can_write(description.flags) || (!is_stream && description.kind != KindId::regular)) continue;
    for (const int fd : description.fds)
      note(fd, true, [fd, is_stream] { return history::note_open_for_writing(fd, is_stream), true; });
  }
  if (has_writable_mappings) note(-1, !request.exits, [] { return note_writable_mappings(); });
  if (begun.error == 0) history::finish_notes();
  if (failure == 0) history::save_repeats();
  if (failure == 0) records.history = {request.folder, begun.epoch, request.id};
  return failure;
}

int resume_history(std::string_view folder, std::string_view run_lock) {
  using Path = sys::FixedText<PATH_MAX>;
  const int failure = history::resume_after_restart(folder);
  history::load_repeats();
  // No image counts on a history that could not even be made, as in a folder that is read-only.
  if (folder.empty() || sys::call(SYS_access, Path("{}", folder).c_str(), F_OK) != 0) return 0;
  // Only the root holds that lock.
  if (!run_lock.empty())
    hold_run_lock(Path("{}/{}", folder.substr(0, folder.rfind('/')), name_of(run_lock)).c_str());
  return failure;
}

}  // namespace hkc::host::files
