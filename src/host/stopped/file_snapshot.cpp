#include "src/host/stopped/file_snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "src/host/stopped/common/scratch_heap.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/files/append_journal.h"
#include "src/host/stopped/files/appended.h"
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
  Captured(sys::MappedVector<char>& blobs, uint64_t room) : files(blobs, room) {}

  std::vector<SharedMapping> mappings;
  std::deque<std::string> mapping_paths;
  FileSaver files;
  Records records;
  Error refusal;
};

Snapshot::Captured& Snapshot::captured() {
  if (captured_ == nullptr) captured_ = new Captured(blobs_, room_);
  return *captured_;
}

Status Snapshot::capture_descriptors(std::span<const int> skip) {
  Result<std::vector<Probe>> found = probe_descriptors(skip);
  if (!found) return found.error();
  const std::vector<Probe> probes = merge_duplicates(std::move(found.unchecked()));
  Saving::Output output{blobs_, late_, captured_->files};
  Saving saving{probes, sockets_, &output};
  for (const Probe& probe : probes) {
    Result<Description> description = describe(probe, saving);
    if (!description) return description.error();
    captured_->records.descriptions.push_back(std::move(description.unchecked()));
    note_descriptor_state(probe, late_);
  }
  if (!late_.complete())
    return Error{compose("the process has too many descriptors to save: {}", probes.size())};
  return {};
}

Status Snapshot::capture_all(std::span<const int> skip) {
  Captured& taken = captured();
  if (Status status = note_directory(taken.records); !status) return status;
  if (Status status = capture_descriptors(skip); !status) return status;
  for (const SharedMapping& mapping : taken.mappings) {
    if (Status status = taken.files.add(mapping); !status) return status;
  }
  for_each_appended(
      [](void* files, const char* path) { return static_cast<FileSaver*>(files)->add_appended(path); },
      &taken.files);
  if (Status status = taken.files.settle(); !status) return status;
  if (taken.files.has_outputs()) hold_run_lock(run_lock_.c_str());
  taken.records.journal = mark_journal(run_lock_);
  return {};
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
  records.run_lock = run_lock_;
  records.boot_id = boot_id();
  if (const int code = captured_->files.finish(records); code != 0) return code;
  return blobs_.append(encode_records(records)) ? 0 : ENOMEM;
}

std::string_view Snapshot::records() const noexcept { return blobs_.bytes(); }

LateSteps::Fault Snapshot::resume_after_restart() noexcept {
  forget_own_fds();
  forget_inherited();
  blobs_.forget();
  heap_.forget();
  captured_ = nullptr;
  return late_.run();
}

}  // namespace hkc::host::files
