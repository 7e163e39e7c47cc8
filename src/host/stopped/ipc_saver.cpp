#include "src/host/stopped/ipc_saver.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <map>

#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/ipc/registry.h"
#include "src/host/stopped/ipc/usage.h"

namespace hkc::host::files {
namespace {

using IpcEntry = IpcRegistry::Entry;

Error failed_with(long result, std::string_view doing) {
  errno = static_cast<int>(-result);
  return failed_to(doing);
}

Error refuse_outsiders(const IpcEntry& entry, const IpcFacts& facts) {
  return Error{compose("{} was made outside the job, or without libc",
                       ipc_title(entry.kind, entry.real, facts.key()).view())}
      .advise(compose("if an earlier run left it, remove it with {} before the job starts",
                      ipc_removal(entry.kind, entry.real).view()));
}

Error refuse_shared(const IpcObject& object) {
  return Error{compose("a process outside the job is using {}",
                       ipc_title(object.kind, object.real, object.key).view())}
      .advise("try again once it has let go");
}

uint64_t own_attachments(int id) {
  const std::string maps = read_small_file(compose("{}/maps", kOwnProc));
  uint64_t count = 0;
  for (std::string_view text = maps; !text.empty();) {
    const Mapping mapping = take_mapping(text);
    count += is_segment_name(mapping.name) && mapping.inode == static_cast<uint64_t>(id) ? 1 : 0;
  }
  return count;
}

// A byte for each page, which is 0 if the page has never been touched. Reading one would allocate it.
std::string pages_in_use(int id, const char* start, uint64_t size) {
  std::string pages(size / sys::kPageSize, '\0');
  sys::call(SYS_mincore, start, size, pages.data());
  for (char& page : pages) page &= 1;
  const uint64_t resident = std::ranges::count(pages, 1) * sys::kPageSize;
  // That misses pages that are swapped out, and huge ones.
  const std::string listing = read_small_file("/proc/sysvipc/shm");
  for (const std::string_view line : split(listing, "\n")) {
    // "key shmid ... rss swap"
    const std::vector<std::string_view> words = split(line, " ");
    if (words.size() == 16 && words[1] == compose("{}", id) && sys::to_number(words[14]) == resident &&
        words[15] == "0")
      return pages;
  }
  return std::string(pages.size(), 1);
}

Status copy_pages(const char* start, const IpcSaving& saving, IpcObject& object) {
  const std::string pages = pages_in_use(object.real, start, sys::round_up(object.size));
  const uint64_t size = std::ranges::count(pages, 1) * sys::kPageSize;
  if (saving.blobs.size() + size > saving.free_memory / 2) {
    return Error{compose("{} holds {} MiB, too much to copy with {} MiB of memory free",
                         ipc_title(object.kind, object.real, object.key).view(), size >> 20,
                         saving.free_memory >> 20)}
        .advise("keep such data in a file that has a name");
  }
  if (!saving.blobs.reserve(saving.blobs.size() + size)) return failed_with(-ENOMEM, "copy it");
  for (size_t first = 0, end = 0; (first = pages.find('\1', end)) != std::string::npos;) {
    end = std::min(pages.find('\0', first), pages.size());
    const Run run{first * sys::kPageSize, {saving.blobs.size(), (end - first) * sys::kPageSize}};
    saving.blobs.append({start + run.position, run.data.size});
    object.runs.push_back(run);
  }
  return {};
}

Status save_segment(const IpcFacts& facts, const IpcSaving& saving, IpcObject& object) {
  const uint64_t ours = std::ranges::count(saving.attached, object.real) +
                        (saving.in_collector ? own_attachments(object.real) : 0);
  if (facts.attachments > ours) return refuse_shared(object);
  const long start = sys::call(SYS_shmat, object.real, 0, SHM_RDONLY);
  if (start < 0) return failed_with(start, "attach it");
  Status copied = copy_pages(reinterpret_cast<const char*>(start), saving, object);
  sys::call(SYS_shmdt, start);
  return copied;
}

Status save_semaphores(IpcObject& object) {
  // None of the job's threads is in the kernel now.
  for (uint64_t number = 0; number < object.size; ++number) {
    if (sys::call(SYS_semctl, object.real, number, GETNCNT, 0) > 0 ||
        sys::call(SYS_semctl, object.real, number, GETZCNT, 0) > 0)
      return refuse_shared(object);
  }
  object.values.resize(object.size);
  const long result = control_ipc(object.kind, object.real, GETALL, object.values.data());
  return result < 0 ? failed_with(result, "read its values") : Status();
}

Status save_queue(const IpcFacts& facts, IpcObject& object) {
  msginfo limits{};
  control_ipc(object.kind, 0, IPC_INFO, &limits);
  std::string message(sizeof(long) + limits.msgmax, '\0');
  for (uint64_t index = 0; index < facts.messages; ++index) {
    const long size =
        sys::call(SYS_msgrcv, object.real, message.data(), limits.msgmax, index, MSG_COPY | IPC_NOWAIT);
    if (size == -ENOSYS) {
      return Error{compose("{} has unread messages, which this kernel doesn't show",
                           ipc_title(object.kind, object.real, object.key).view())}
          .advise("try again once they are read");
    }
    if (size == -ENOMSG) return refuse_shared(object);
    if (size < 0) return failed_with(size, "copy its messages");
    object.messages.push_back(message.substr(0, sizeof(long) + size));
  }
  return {};
}

Result<IpcObject> save_object(const IpcEntry& entry, const IpcFacts& facts, const IpcSaving& saving) {
  if (!entry.is_own && !facts.is_removed) return refuse_outsiders(entry, facts);
  IpcObject object{.kind = entry.kind,
                   .seen = entry.seen,
                   .real = entry.real,
                   .key = facts.key(),
                   .mode = uint32_t{facts.permissions.mode} & ACCESSPERMS,
                   .size = facts.size,
                   .is_removed = facts.is_removed,
                   .was_operated = facts.was_operated};
  const Status saved = facts.error != 0                    ? failed_with(-facts.error, "examine it")
                       : entry.kind == IpcKind::memory     ? save_segment(facts, saving, object)
                       : entry.kind == IpcKind::semaphores ? save_semaphores(object)
                                                           : save_queue(facts, object);
  if (saved) return object;
  const Error& cause = saved.error();
  return cause.os_error == 0 ? cause : cause.within(ipc_title(entry.kind, entry.real, facts.key()).view());
}

}  // namespace

Result<std::vector<IpcObject>> save_ipc(const IpcSaving& saving) {
  const IpcRegistry registry = IpcRegistry::of_this_job();
  std::map<std::pair<IpcKind, int>, IpcEntry> entries;
  for (const int id : saving.attached) entries[{IpcKind::memory, id}] = {IpcKind::memory, id, id, false};
  registry.for_each([&](const IpcEntry& entry) { entries[{entry.kind, entry.real}] = entry; });
  std::vector<IpcObject> objects;
  for (const auto& [unused, entry] : entries) {
    const IpcFacts facts = examine_ipc(entry.kind, entry.real);
    if (!facts.exists()) {
      registry.remove(entry);
      continue;
    }
    Result<IpcObject> object = save_object(entry, facts, saving);
    if (!object) return object.error();
    objects.push_back(std::move(object.unchecked()));
  }
  return objects;
}

Status note_ipc_usage(LateSteps& late) {
  if (const int code = ipc_usage_error())
    return failed_with(-code, "keep track of the program's System V objects, in /dev/shm");
  late.add(-1, "give it what SEM_UNDO had noted", [] {
    forget_ipc_ids();
    errno = static_cast<int>(-restore_semaphore_adjustments());
    return errno == 0;
  });
  return {};
}

std::vector<Error> ipc_blockers() {
  std::vector<Error> found;
  IpcRegistry::of_this_job().for_each([&](const IpcEntry& entry) {
    const IpcFacts facts = examine_ipc(entry.kind, entry.real);
    if (!entry.is_own && facts.exists() && !facts.is_removed) found.push_back(refuse_outsiders(entry, facts));
  });
  return found;
}

}  // namespace hkc::host::files
