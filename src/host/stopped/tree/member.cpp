#include "src/host/stopped/tree/member.h"

#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "src/host/stopped/background.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/sys/io.h"

namespace hkc::host::tree {
namespace {

int status_of_zombie(pid_t child) {
  siginfo_t info = {};
  sys::call(SYS_waitid, P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT, 0);
  return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
}

uint32_t own_umask() {
  const long mask = sys::call(SYS_umask, 0);
  sys::call(SYS_umask, mask);
  return mask;
}

PageRange around_own_stack() {
  constexpr uint64_t kReach = 256 << 10;
  return {reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kReach, 2 * kReach};
}

}  // namespace

MemberPart::MemberPart(Link& collector, bool is_root, std::span<const int> own_descriptors,
                       files::Snapshot& files, MemorySnapshot& memory, Refusal& refusal)
    : collector_(collector),
      is_root_(is_root),
      own_descriptors_(own_descriptors),
      files_(files),
      memory_(memory),
      refusal_(refusal) {}

bool MemberPart::report(const ProcessRecord& record) {
  if (!heap_.has_reserve()) return refusal_.failed_to("describe the process", -ENOMEM);
  const ScratchHeap::Scope scope(heap_);
  std::vector<int> skip(own_descriptors_.begin(), own_descriptors_.end());
  skip.push_back(collector_.fd());
  const Result<std::vector<int>> numbers = files::apps_descriptors(skip);
  if (!numbers) return refusal_.like(numbers.error());
  if (!numbers_.append(numbers.unchecked())) return refusal_.failed_to("list the descriptors", -ENOMEM);

  std::vector<SharedRange> shared;
  std::string names;
  memory_.for_each_shared([&](const Mapping& m, bool anonymous) {
    shared.push_back({{m.device, m.inode},
                      m.start,
                      m.size,
                      m.offset,
                      static_cast<uint32_t>(m.name.size()),
                      (m.protection & PROT_WRITE) != 0,
                      anonymous});
    names += m.name;
  });
  const sys::RawFile directory("/proc/thread-self/cwd", O_PATH);
  const sys::RawFile memory("/proc/thread-self/mem");
  if (!directory || !memory)
    return refusal_.failed_to("open its files in /proc", std::min(directory.get(), memory.get()));
  std::vector<int> fds{directory.get(), memory.get()};
  if (!is_root_) fds.insert(fds.end(), numbers_.begin(), numbers_.end());

  Message question;
  if (!collector_.receive(Step::report, question)) return false;
  std::vector<int> statuses;
  for (const pid_t child : question.list<pid_t>()) statuses.push_back(status_of_zombie(child));
  sys::MappedVector<char> written;
  if (!is_root_) files::list_written(written);
  const Report report{own_umask(), record.highest_tid, memory_.background_cost()};
  return collector_.send(Step::report, {bytes_of_one(report), bytes_of(std::span(statuses)), numbers_.bytes(),
                                        bytes_of(std::span(shared)), names, written.bytes()}) &&
         collector_.send_descriptors(fds);
}

bool MemberPart::take_assignment() {
  Message message;
  if (!collector_.receive(Step::assignment, message)) return false;
  const ScratchHeap::Scope scope(heap_);
  orders_ = message.one<Orders>();
  const files::EpochRequest epoch{std::string(message.text()), orders_.epoch_id, orders_.exits};
  const std::span<const Role> roles = message.list<Role>();
  for (const SharedObject& object : message.list<SharedObject>())
    memory_.treat_as_file(object.device, object.inode);

  Result<std::vector<files::Probe>> probes = files::probe_each(numbers_);
  if (!probes) return refusal_.like(probes.error());
  std::vector<files::HeldDescription> held;
  std::map<uint32_t, size_t> places;
  for (size_t index = 0; index < roles.size(); ++index) {
    const auto [place, is_new] = places.try_emplace(roles[index].description, held.size());
    if (is_new) {
      held.push_back({std::move(probes.unchecked()[index]), roles[index].kind, roles[index].is_first_holder});
      held.back().probe.has_other_holders = roles[index].has_other_holders;
    } else {
      held[place->second].probe.fds.push_back(numbers_[index]);
    }
  }
  bool maps_for_writing = false;
  memory_.for_each_shared([&](const Mapping& m, bool anonymous) {
    maps_for_writing |= !anonymous && (m.protection & PROT_WRITE) != 0;
  });
  files::Records own;
  if (const Status noted = files_.capture_as_member(held, epoch, maps_for_writing, own); !noted)
    return refusal_.like(noted.error());
  noted_ = {files_.history_error(), own.history.epoch};
  return own_descriptions_.append(encode(own.descriptions)) ||
         refusal_.failed_to("describe the process", -ENOMEM);
}

bool MemberPart::send_notes(const ProcessRecord& record) {
  Fd ours;
  Fd theirs;
  if (!Link::make_pair(ours, theirs)) return refusal_.failed_to("make a socket pair", -EMFILE);
  holding_ = Link(std::move(ours), refusal_);
  if (!orders_.foreground && memory_.copy_what_a_clone_misses()) {
    const pid_t holder = clone_holder(holding_.fd());
    if (holder == 0) {
      hold_memory(record);
      sys::call(SYS_exit_group, 0);
    }
    if (holder > 0) holding_.close();
  }
  const int passed = theirs.get();
  return collector_.send(Step::noted, {bytes_of_one(noted_), own_descriptions_.bytes()}) &&
         collector_.send_descriptors({&passed, 1});
}

bool MemberPart::await_go(const ProcessRecord& record) {
  if (!collector_.receive(Step::go)) return false;
  if (holding_) hold_memory(record);
  holding_.close();
  return true;
}

// The collector reports whatever fails here.
void MemberPart::hold_memory(const ProcessRecord& record) {
  const bool found = memory_.find_pages(record);
  const int memory = memory_.memory_fd();
  std::ranges::sort(memory_.pieces(), {}, &PagePiece::address);
  const PageRange stack = around_own_stack();
  if (found && memory >= 0 &&
      holding_.send(Step::pages, {bytes_of_one(stack), bytes_of(memory_.pieces()), memory_.description()}) &&
      holding_.send_descriptors({&memory, 1}) && holding_.receive(Step::flushed) &&
      memory_.check_data_files())
    holding_.send(Step::flushed);
  holding_.send_refusal();
  holding_.await_end();
}

}  // namespace hkc::host::tree
