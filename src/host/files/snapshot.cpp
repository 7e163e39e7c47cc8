#include "src/host/files/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "src/base/fault.h"
#include "src/base/process/memory.h"
#include "src/host/files/append_journal.h"
#include "src/host/files/appended.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/liveness.h"
#include "src/host/files/own_fd.h"
#include "src/host/files/scratch_heap.h"
#include "src/host/files/system.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

Result<Description> describe(const Probe& probe, Saving& saving) {
  const Kind* kind = kind_of(probe, saving);
  if (kind == nullptr) {
    constexpr std::string_view kAnonymous = "anon_inode:";
    const size_t prefix = probe.link.starts_with(kAnonymous) ? kAnonymous.size() : 0;
    return refuse(probe, fmt::format("{}, a kind that hkc can't save", probe.link.substr(prefix)));
  }
  if ((probe.flags & O_ASYNC) != 0 && kind != &kStdio) {
    return refuse(probe,
                  fmt::format("{} with signal-driven I/O (O_ASYNC), which hkc can't save", probe.link));
  }
  Result<std::string> state = kind->save(probe, saving);
  if (!state) {
    const Error& cause = state.error();
    return cause.os_error == 0 ? cause : cause.within(fmt::format("descriptor {}", probe.fd));
  }
  return Description{kind->id, probe.fds, probe.flags, std::move(*state)};
}

void note_descriptor_state(const Probe& probe, LateSteps& late) {
  for (const int fd : probe.fds) {
    if (fcntl(fd, F_GETFD) == FD_CLOEXEC) {
      late.add(fd, "set close-on-exec", [fd] { return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0; });
    }
    if (was_inherited_as(fd, probe.status)) {
      late.add(fd, "note it", [fd] { return inherit_as(fd, fd), true; });
    }
  }
}

Status note_directory(Records& records) {
  // Reading the umask with umask() changes it for any process that shares ours. gVisor leaves no other way.
  const std::string status_text = read_small_file(fmt::format("{}/status", kOwnProc));
  const std::string_view shown = fault_at(sys::kTerseProc) ? "" : sys::after(status_text, "Umask:");
  records.umask = shown.empty() ? umask(0) : sys::to_number(shown, 8);
  if (shown.empty()) umask(records.umask);
  const std::string link = fmt::format("{}/cwd", kOwnProc);
  records.directory = read_link(link);
  if (records.directory.empty()) return failed_to("find the working directory");
  if (struct stat status{}; stat(link.c_str(), &status) == 0 && status.st_nlink == 0)
    records.directory.clear();
  return {};
}

// All that is allocated while threads are stopped.
struct Captured {
  Captured(sys::MappedVector<char>& blobs, uint64_t room) : files(blobs, room) {}

  std::vector<SharedMapping> mappings;
  std::deque<std::string> mapping_paths;
  FileSaver files;
  Records records;
  Error refusal;
};

}  // namespace

std::vector<Error> blockers(Sockets sockets, std::span<const int> skip) {
  const Result<std::vector<Probe>> probes = probe_descriptors(skip);
  if (!probes) return {spelled_out(probes.error())};
  Saving saving{*probes, sockets};
  std::vector<Error> found;
  for (const Probe& probe : *probes) {
    const Result<Description> described = describe(probe, saving);
    if (described || described.error().os_error != 0) continue;
    // What the app has closed or replaced meanwhile blocks nothing.
    struct stat now{};
    if (read_link(path_of_fd(probe.fd)) == probe.link && !probe.link.empty() && fstat(probe.fd, &now) == 0 &&
        same_inode(now, probe.status) && fcntl(probe.fd, F_GETFL) == probe.flags)
      found.push_back(described.error());
  }
  return found;
}

struct Snapshot::State {
  Sockets sockets;
  std::string run_lock;
  uint64_t room = available_memory();
  ScratchHeap heap;
  sys::MappedVector<char> blobs;
  LateSteps late;
  LateSteps::Fault fault;
  Captured* captured = nullptr;  // In `heap`.

  Captured& in_progress() { return *(captured != nullptr ? captured : captured = new Captured(blobs, room)); }
  Status capture_descriptors(std::span<const int> skip);
  Status capture(std::span<const int> skip);
};

Status Snapshot::State::capture_descriptors(std::span<const int> skip) {
  Result<std::vector<Probe>> found = probe_descriptors(skip);
  if (!found) return found.error();
  const std::vector<Probe> probes = merge_duplicates(std::move(*found));
  Saving::Output output{blobs, late, captured->files};
  Saving saving{probes, sockets, &output};
  for (const Probe& probe : probes) {
    Result<Description> description = describe(probe, saving);
    if (!description) return description.error();
    captured->records.descriptions.push_back(std::move(*description));
    note_descriptor_state(probe, late);
  }
  if (!late.complete()) return error("the process has too many descriptors to save: {}", probes.size());
  return {};
}

Status Snapshot::State::capture(std::span<const int> skip) {
  Captured& taken = in_progress();
  if (Status status = note_directory(taken.records); !status) return status;
  if (Status status = capture_descriptors(skip); !status) return status;
  for (const SharedMapping& mapping : taken.mappings) {
    if (Status status = taken.files.add(mapping); !status) return status;
  }
  for_each_appended([&](const char* path) { return taken.files.add_appended(path); });
  if (Status status = taken.files.settle(); !status) return status;
  if (taken.files.has_outputs()) hold_run_lock(run_lock.c_str());
  taken.records.journal = mark_journal(run_lock);
  return {};
}

Snapshot::Snapshot(Sockets sockets, const std::string& run_lock) : state_(new State{sockets, run_lock}) {}

Snapshot::~Snapshot() = default;

void Snapshot::add_mapping(const SharedMapping& mapping) noexcept {
  const ScratchHeap::Scope scope(state_->heap);
  Captured& taken = state_->in_progress();
  taken.mappings.push_back(mapping);
  taken.mappings.back().path = taken.mapping_paths.emplace_back(mapping.path);
}

bool Snapshot::capture(std::span<const int> skip) noexcept {
  const ScratchHeap::Scope scope(state_->heap);
  const Status status = state_->capture(skip);
  if (!status) state_->captured->refusal = status.error();
  return static_cast<bool>(status);
}

Error Snapshot::refusal() const {
  const LateSteps::Fault& fault = state_->fault;
  if (fault.doing == nullptr) return spelled_out(state_->captured->refusal);
  return with_os_error(fmt::format("descriptor {}: can't {}", fault.fd, fault.doing), fault.os_error);
}

int Snapshot::finish() noexcept {
  const ScratchHeap::Scope scope(state_->heap);
  Records& records = state_->captured->records;
  records.run_lock = state_->run_lock;
  records.boot_id = boot_id();
  if (const int code = state_->captured->files.finish(records); code != 0) return code;
  return state_->blobs.append(encode_records(records)) ? 0 : ENOMEM;
}

std::string_view Snapshot::records() const noexcept { return state_->blobs.bytes(); }

bool Snapshot::resume_after_restart() noexcept {
  forget_own_fds();
  forget_inherited();
  state_->blobs.forget();
  state_->heap.forget();
  state_->captured = nullptr;
  state_->fault = state_->late.run();
  return state_->fault.doing == nullptr;
}

}  // namespace hkc::host::files
