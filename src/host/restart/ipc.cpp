#include "src/host/restart/ipc.h"

#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "src/host/stopped/common/family.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/ipc/registry.h"

namespace hkc::host::files {
namespace {

using IpcId = std::pair<IpcKind, int>;

struct IpcPlan {
  std::vector<int> reused;  // By index of Records::ipc. -1 for one that is made anew.
  std::set<IpcId> removed;
};

std::string title_of(const IpcObject& object) {
  return ipc_title(object.kind, object.seen, object.key).c_str();
}

long must_work(long result, std::string_view doing, const IpcObject& object) {
  if (result < 0) fail(with_os_error(fmt::format("can't {} {}", doing, title_of(object)), -result));
  return result;
}

// As far as the kernel tells: it names only the last process that has used a semaphore or a queue.
bool is_in_use(const IpcId& id) {
  const auto [kind, number] = id;
  const auto lives = [](long pid) {
    const std::optional<ProcessFacts> facts = pid > 0 ? facts_of(static_cast<pid_t>(pid)) : std::nullopt;
    return facts && !facts->has_ended();
  };
  const IpcFacts facts = examine_ipc(kind, number);
  if (kind == IpcKind::memory) return facts.attachments > 0;
  if (msqid_ds status{}; kind == IpcKind::messages) {
    control_ipc(kind, number, IPC_STAT, &status);
    return lives(status.msg_lspid) || lives(status.msg_lrpid);
  }
  for (uint64_t index = 0; index < facts.size; ++index) {
    const auto ask = [&](int command) { return sys::call(SYS_semctl, number, index, command, 0); };
    if (ask(GETNCNT) > 0 || ask(GETZCNT) > 0 || lives(ask(GETPID))) return true;
  }
  return false;
}

bool is_like(int id, const IpcObject& object) {
  const IpcFacts facts = examine_ipc(object.kind, id);
  return facts.error == 0 && facts.key() == object.key && facts.size == object.size && !facts.is_removed &&
         (facts.permissions.mode & ACCESSPERMS) == object.mode && (object.mode & S_IWUSR) != 0;
}

[[noreturn]] void fail_for_key(const IpcObject& object, int holder) {
  // A process that was killed a moment ago may not have let go yet.
  fail({fmt::format("the key of {} is taken", title_of(object)),
        fmt::format("if nothing needs what has it now, remove that with {}",
                    ipc_removal(object.kind, holder).view()),
        EBUSY});
}

IpcPlan plan_ipc(const Records& records, Liveness run) {
  IpcPlan plan;
  std::set<IpcId> made_by_a_job;
  if (run == Liveness::dead && !records.ipc_registry.empty()) {
    IpcRegistry::for_each_registry([&](const IpcRegistry& registry) {
      const bool is_the_runs = registry.name() == records.ipc_registry && records.boot_id == boot_id();
      registry.for_each([&](const IpcRegistry::Entry& entry) {
        const IpcId id{entry.kind, entry.real};
        if (!entry.is_own || !examine_ipc(entry.kind, entry.real).exists()) return;
        made_by_a_job.insert(id);
        if (is_the_runs && !is_in_use(id)) plan.removed.insert(id);
      });
    });
  }
  for (const IpcObject& object : records.ipc) {
    IpcId id{object.kind, object.real};
    if (object.key != IPC_PRIVATE) {
      id.second = static_cast<int>(get_ipc(object.kind, object.key, 0, 0));
      if (id.second >= 0 && (!made_by_a_job.contains(id) || is_in_use(id))) fail_for_key(object, id.second);
      if (id.second >= 0) plan.removed.insert(id);
    }
    const bool is_reused = is_like(id.second, object) && plan.removed.erase(id) != 0;
    plan.reused.push_back(is_reused ? id.second : -1);
  }
  return plan;
}

std::span<char> fill_segment(int id, bool is_reused, const IpcObject& object, const DecodedRecords& image) {
  const std::span<char> all(
      reinterpret_cast<char*>(must_work(sys::call(SYS_shmat, id, 0, 0), "attach", object)),
      sys::round_up(object.size));
  if (is_reused && madvise(all.data(), all.size(), MADV_REMOVE) != 0) std::ranges::fill(all, 0);
  for (const Run& run : object.runs) {
    const std::string_view bytes = image.bytes(run.data);
    require_sound(run.position <= all.size() && bytes.size() <= all.size() - run.position);
    bytes.copy(all.data() + run.position, bytes.size());
  }
  return all;
}

void fill_semaphores(int id, const IpcObject& object) {
  require_sound(object.values.size() == object.size);
  // A program may wait for sem_otime, to learn that the values have been set.
  if (sembuf nothing{0, 0, IPC_NOWAIT}; object.was_operated) sys::call(SYS_semop, id, &nothing, 1);
  std::vector<uint16_t> values = object.values;
  must_work(control_ipc(object.kind, id, SETALL, values.data()), "set the values of", object);
}

void set_mode_and_size(int id, const IpcObject& object, uint32_t mode, uint64_t queue_size) {
  // Each of the three starts with its permissions, and this one is the largest.
  msqid_ds status{};
  static_assert(sizeof status >= sizeof(shmid_ds) && sizeof status >= sizeof(semid_ds));
  must_work(control_ipc(object.kind, id, IPC_STAT, &status), "examine", object);
  status.msg_perm.mode = mode;
  if (object.kind == IpcKind::messages) status.msg_qbytes = queue_size;
  must_work(control_ipc(object.kind, id, IPC_SET, &status), "set the mode and the size of", object);
}

void fill_queue(int id, const IpcObject& object) {
  for (long type = 0; sys::call(SYS_msgrcv, id, &type, 0, 0, IPC_NOWAIT | MSG_NOERROR) >= 0;) {
  }
  if (object.size > examine_ipc(object.kind, id).size)
    set_mode_and_size(id, object, S_IRUSR | S_IWUSR, object.size);
  for (const std::string& message : object.messages) {
    require_sound(message.size() >= sizeof(long));
    must_work(sys::call(SYS_msgsnd, id, message.data(), message.size() - sizeof(long), IPC_NOWAIT), "refill",
              object);
  }
}

}  // namespace

std::vector<std::string> check_ipc(const Restoring& restoring, Liveness run) {
  const Records& records = restoring.image.records;
  const IpcPlan plan = plan_ipc(records, run);
  std::vector<std::string> lines;
  for (size_t index = 0; index < plan.reused.size(); ++index) {
    if (plan.reused[index] >= 0) lines.push_back("put back the contents of " + title_of(records.ipc[index]));
  }
  for (const auto& [kind, id] : plan.removed)
    lines.push_back(fmt::format("remove {}", ipc_title(kind, id, examine_ipc(kind, id).key()).view()));
  return lines;
}

void tidy_ipc_registries() {
  IpcRegistry::for_each_registry([](const IpcRegistry& registry) {
    registry.for_each([&](const IpcRegistry::Entry& entry) {
      if (!examine_ipc(entry.kind, entry.real).exists()) registry.remove(entry);
    });
  });
}

void RestoredIpc::make(const Restoring& restoring, Liveness run) {
  const Records& records = restoring.image.records;
  const IpcPlan plan = plan_ipc(records, run);
  for (const auto& [kind, id] : plan.removed) control_ipc(kind, id, IPC_RMID);
  const IpcRegistry own = IpcRegistry::of_this_job();
  own.for_each([&](const IpcRegistry::Entry& entry) { own.remove(entry); });
  for (size_t index = 0; index < plan.reused.size(); ++index) {
    const IpcObject& object = records.ipc[index];
    const bool is_reused = plan.reused[index] >= 0;
    const auto id = static_cast<int>(
        is_reused ? plan.reused[index]
                  : must_work(get_ipc(object.kind, object.key, object.size, IPC_CREAT | IPC_EXCL | S_IRWXU),
                              "make", object));
    // At once, so that the next try knows it for a job's if this one fails.
    must_work(own.enter({object.kind, object.seen, id, true}), "note in /dev/shm", object);
    if (object.kind == IpcKind::memory)
      segments_[object.real] = fill_segment(id, is_reused, object, restoring.image);
    if (object.kind == IpcKind::semaphores) fill_semaphores(id, object);
    if (object.kind == IpcKind::messages) fill_queue(id, object);
    set_mode_and_size(id, object, object.mode, object.size);
    if (object.is_removed) must_work(control_ipc(object.kind, id, IPC_RMID), "mark for removal", object);
  }
  if (!plan.removed.empty()) tidy_ipc_registries();
}

std::span<char> RestoredIpc::segment(uint64_t id) const {
  const auto found = segments_.find(id);
  require_sound(found != segments_.end());
  return found->second;
}

}  // namespace hkc::host::files
