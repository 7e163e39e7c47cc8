#include "src/host/stopped/file_snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "src/host/stopped/common/scratch_heap.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/run_lock.h"
#include "src/host/stopped/kinds/kind.h"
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

Status Snapshot::capture_descriptors(std::span<const Probe> probes) {
  Saving::Output output{blobs_, late_, captured_->files};
  Saving saving{probes, settings_.sockets, &output};
  for (const Probe& probe : probes) {
    Result<Description> description = describe(probe, saving);
    if (!description) return description.error();
    captured_->records.descriptions.push_back(std::move(description.unchecked()));
    note_descriptor_state(probe, late_);
  }
  return {};
}

Status Snapshot::capture_all(std::span<const int> skip) {
  Captured& taken = captured();
  if (Status status = note_directory(taken.records); !status) return status;
  Result<std::vector<Probe>> found = probe_descriptors(skip);
  if (!found) return found.error();
  const std::vector<Probe> probes = merge_duplicates(std::move(found.unchecked()));
  if (Status status = capture_descriptors(probes); !status) return status;
  for (const SharedMapping& mapping : taken.mappings) {
    if (Status status = taken.files.add(mapping); !status) return status;
  }
  if (Status status = taken.files.settle(); !status) return status;
  taken.carrier.add_temporary_folder();
  taken.files.offer_to(taken.carrier);
  history_error_ = begin_epoch(settings_.epoch, taken.files.has_writable_mappings(), late_, taken.records);
  if (taken.files.has_outputs() || !taken.records.history.folder.empty())
    hold_run_lock(settings_.run_lock.c_str());
  if (late_.complete()) return {};
  return Error{compose("the process has too many descriptors to save: {}", probes.size())};
}

void Snapshot::add_mapping(const SharedMapping& mapping) noexcept {
  const ScratchHeap::Scope scope(heap_);
  Captured& taken = captured();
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
  blobs_.forget();
  heap_.forget();
  captured_ = nullptr;
  if (const int code = resume_history(history_folder, settings_.run_lock))
    return {"go on with the file history", -1, code};
  return late_.run();
}

}  // namespace hkc::host::files
