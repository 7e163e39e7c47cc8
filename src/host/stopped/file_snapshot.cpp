#include "src/host/stopped/file_snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "src/host/records/kinds.h"
#include "src/host/stopped/common/scratch_heap.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/of_process.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/descriptors/terminal_modes.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/run_lock.h"
#include "src/host/stopped/ipc/registry.h"
#include "src/host/stopped/ipc_saver.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/kinds/locks.h"
#include "src/host/stopped/sockets/peers.h"
#include "src/sys/fault.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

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

// What describes one process, or names its descriptors, is for a member to save. The table gets a blank one.
std::optional<Description> blank_for_member(const Probe& probe, const Saving& saving) {
  const auto blank = [&](KindId kind, std::string state) {
    return Description{kind, probe.fds, probe.flags, std::move(state)};
  };
  if (kLeftover.matches(probe, saving) || (probe.flags & O_ASYNC) != 0) return std::nullopt;
  if (kEpoll.matches(probe, saving)) return blank(KindId::epoll, encode(Epoll{}));
  if (kInotify.matches(probe, saving)) return blank(KindId::inotify, encode(Inotify{}));
  // All pidfds of a process that has gone must lead to one stand-in, so the table has those.
  if (kPidfd.matches(probe, saving)) {
    const bool is_gone = reference_of(probe).standing == ProcessReference::Standing::gone;
    return is_gone ? std::nullopt : std::optional(blank(KindId::pidfd, encode(Pidfd{})));
  }
  if (stands_for_process(probe.link)) return blank(KindId::kernel_file, encode(KernelFile{}));
  return std::nullopt;
}

// The collector's late steps are lost with it, so a member adds its own.
Status note_for_member(const HeldDescription& held, Saving& saving, Records& own) {
  const Probe& probe = held.probe;
  if (held.kind == KindId::socket_pair) note_peer(probe.fd, saving.output->late);
  if (held.kind == KindId::regular) note_late_seals(probe, saving.output->late);
  if (held.kind == KindId::regular || held.kind == KindId::path) {
    const Result<std::vector<Lock>> locks = save_locks(probe, saving);
    return locks ? Status() : locks.error();
  }
  const Kind* kind = held.kind == KindId::kernel_file ? &kKernelFile
                     : held.kind == KindId::pidfd     ? &kPidfd
                     : !held.is_first_holder          ? nullptr
                     : held.kind == KindId::inotify   ? &kInotify
                     : held.kind == KindId::timerfd   ? &kTimerfd
                     : held.kind == KindId::epoll     ? &kEpoll
                                                      : nullptr;
  if (kind == nullptr) return {};
  Result<std::string> state = kind->save(probe, saving);
  if (!state) return state.error();
  if (kind == &kEpoll)
    own.descriptions.push_back({held.kind, probe.fds, probe.flags, std::move(state.unchecked())});
  return {};
}

Status note_directory(Records& records) {
  // Reading the umask with umask() changes it for any process that shares ours. gVisor leaves no other way.
  const std::string status_text = read_small_file(compose("{}/status", kOwnProc));
  const std::string_view shown = sys::fault_at(sys::kTerseProc) ? "" : sys::after(status_text, "Umask:");
  records.umask = shown.empty() ? umask(0) : sys::to_number(shown, 8);
  if (shown.empty()) umask(records.umask);
  const std::string link = compose("{}/cwd", kOwnProc);
  records.directory = read_link(link);
  if (records.directory.empty()) return failed_to("find the working directory");
  if (struct stat status{}; stat(link.c_str(), &status) == 0 && status.st_nlink == 0)
    records.directory.clear();
  return {};
}

}  // namespace

// All that is allocated while threads are stopped.
struct Snapshot::Captured {
  Captured(sys::MappedVector<char>& blobs, const SnapshotSettings& settings)
      : files(blobs, settings.free_memory),
        carrier(std::min(settings.carry_limit, settings.free_memory / 4), parent_of(settings.run_lock)) {}

  std::vector<SharedMapping> mappings;
  std::vector<int> attached_segments;
  std::deque<std::string> mapping_paths;
  FileSaver files;
  Carrier carrier;
  Records records;
  Error refusal;
};

Snapshot::Captured& Snapshot::captured() {
  if (captured_ == nullptr) captured_ = new Captured(blobs_, settings_);
  return *captured_;
}

Status Snapshot::capture_descriptors(std::span<const Probe> probes, bool of_tree,
                                     std::span<const ino_t> left_out) {
  Saving::Output output{blobs_, late_, captured_->files};
  Saving saving{probes, settings_.sockets, &output, left_out};
  for (const Probe& probe : probes) {
    std::optional<Description> blank = of_tree ? blank_for_member(probe, saving) : std::nullopt;
    Result<Description> description = blank ? std::move(*blank) : describe(probe, saving);
    if (!description) return description.error();
    if (!of_tree && description.unchecked().kind == KindId::path) listings_.note(probe, true, late_);
    captured_->records.descriptions.push_back(std::move(description.unchecked()));
    if (!of_tree) note_descriptor_state(probe, late_);
  }
  captured_->records.terminal = save_terminal_modes(probes, captured_->records.descriptions);
  return {};
}

Status Snapshot::capture_ipc(bool of_tree) {
  Result<std::vector<IpcObject>> objects =
      save_ipc({captured_->attached_segments, of_tree, blobs_, settings_.free_memory});
  if (!objects) return objects.error();
  captured_->records.ipc = std::move(objects.unchecked());
  captured_->records.ipc_registry = IpcRegistry::of_this_job().name();
  return {};
}

Status Snapshot::capture_files() {
  Captured& taken = captured();
  if (Status status = note_directory(taken.records); !status) return status;
  for (const SharedMapping& mapping : taken.mappings) {
    if (Status status = taken.files.add(mapping); !status) return status;
  }
  if (Status status = taken.files.settle(); !status) return status;
  taken.carrier.add_temporary_folder();
  taken.files.offer_to(taken.carrier);
  return {};
}

Status Snapshot::check_late_steps(size_t descriptions) const {
  if (late_.complete()) return {};
  return Error{compose("the process has too many descriptors to save: {}", descriptions)};
}

Status Snapshot::capture_for_tree(std::span<const Probe> probes, std::span<const ino_t> left_out) noexcept {
  captured();
  if (Status status = capture_descriptors(probes, true, left_out); !status) return status;
  if (Status status = capture_ipc(true); !status) return status;
  return capture_files();
}

Records& Snapshot::tree_records() noexcept { return captured().records; }

Status Snapshot::capture_as_member(std::span<const HeldDescription> held, const EpochRequest& epoch,
                                   bool has_writable_mappings, Records& own) noexcept {
  std::vector<Probe> probes;
  Records all;
  for (const HeldDescription& each : held) {
    probes.push_back(each.probe);
    all.descriptions.push_back({each.kind, each.probe.fds, each.probe.flags});
  }
  FileSaver unused(blobs_, 0);
  Saving::Output output{blobs_, late_, unused};
  Saving saving{probes, settings_.sockets, &output};
  for (const HeldDescription& each : held) {
    if (Status noted = note_for_member(each, saving, own); !noted) return noted;
    if (each.kind == KindId::path) listings_.note(each.probe, each.is_first_holder, late_);
    note_descriptor_state(each.probe, late_);
  }
  if (Status noted = note_ipc_usage(late_); !noted) return noted;
  history_error_ = begin_epoch(epoch, has_writable_mappings, late_, all);
  own.history = all.history;
  identities_.take(probes, all.descriptions);
  if (!settings_.run_lock.empty()) hold_run_lock(settings_.run_lock.c_str());
  return check_late_steps(held.size());
}

Status Snapshot::capture_all(std::span<const int> skip) {
  Captured& taken = captured();
  Result<std::vector<Probe>> found = probe_descriptors(skip);
  if (!found) return found.error();
  const std::vector<Probe> probes = merge_duplicates(std::move(found.unchecked()));
  if (Status status = capture_descriptors(probes, false); !status) return status;
  identities_.take(probes, taken.records.descriptions);
  if (Status status = note_ipc_usage(late_); !status) return status;
  if (Status status = capture_ipc(false); !status) return status;
  if (Status status = capture_files(); !status) return status;
  history_error_ = begin_epoch(settings_.epoch, taken.files.has_writable_mappings(), late_, taken.records);
  if (taken.files.has_outputs() || !taken.records.history.folder.empty() || !taken.records.ipc.empty()) {
    hold_run_lock(settings_.run_lock.c_str());
  } else {
    taken.records.ipc_registry.clear();
  }
  return check_late_steps(probes.size());
}

void Snapshot::add_mapping(const SharedMapping& mapping) noexcept {
  const ScratchHeap::Scope scope(heap_);
  Captured& taken = captured();
  if (is_segment_name(mapping.path))
    return taken.attached_segments.push_back(static_cast<int>(mapping.inode));
  taken.mappings.push_back(mapping);
  taken.mappings.back().path = taken.mapping_paths.emplace_back(mapping.path);
}

bool Snapshot::capture(std::span<const int> skip) noexcept {
  const ScratchHeap::Scope scope(heap_);
  const Status status = capture_all(skip);
  if (!status) captured_->refusal = status.error();
  return static_cast<bool>(status);
}

const Error& Snapshot::raw_refusal() const { return captured_->refusal; }

int Snapshot::finish() noexcept {
  const ScratchHeap::Scope scope(heap_);
  Records& records = captured_->records;
  records.run_lock = settings_.run_lock;
  records.boot_id = boot_id();
  captured_->carrier.enter_in(records);
  int sync_error = 0;
  const bool done = run_aside([&] {
    Past past(records.history);
    captured_->carrier.pack(past, blobs_, records);
    sync_error = captured_->files.hash_and_sync(past);
  });
  if (sync_error != 0) return sync_error;
  // At the limit on processes the files stay unread, but they must be on their disks.
  if (!done) sys::call(SYS_sync);
  captured_->files.move_into(records);
  return blobs_.append(encode_records(records)) ? 0 : ENOMEM;
}

std::string_view Snapshot::records() const noexcept { return blobs_.bytes(); }

LateSteps::Fault Snapshot::resume_after_restart(std::string_view history_folder) noexcept {
  forget_own_fds();
  forget_inherited();
  forget_peers();
  blobs_.forget();
  heap_.forget();
  captured_ = nullptr;
  if (const int code = resume_history(history_folder, settings_.run_lock))
    return {"go on with the file history", -1, code};
  return late_.run();
}

}  // namespace hkc::host::files
