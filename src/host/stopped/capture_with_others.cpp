// A Capture in a job of several processes.
#include <sys/wait.h>

#include "src/host/stopped/background.h"
#include "src/host/stopped/capture.h"
#include "src/host/stopped/common/family.h"
#include "src/host/stopped/tree/collector.h"
#include "src/host/stopped/tree/member.h"

namespace hkc::host {
namespace {

using tree::Step;

class FlushedByCollector final : public FlushedImage {
 public:
  explicit FlushedByCollector(tree::Link& collector) : collector_(collector) {}

  bool commit() noexcept override { return collector_.receive(Step::committed); }
  void end_other_processes() noexcept override {
    collector_.send(Step::exit);
    collector_.await_end();
  }

 private:
  tree::Link& collector_;
};

}  // namespace

[[gnu::noinline]] Capture::Ending Capture::save_as_root() {
  sys::MappedVector<pid_t> children;
  list_job_children(sys::own_pid(), children);
  Fd ours;
  Fd theirs;
  const tree::CollectorOptions options{sys::own_pid(), options_.expendable, options_.free_memory,
                                       clones_end_.get()};
  const pid_t collector = tree::Link::make_pair(ours, theirs) ? clone_collector() : -EMFILE;
  if (collector == 0) {
    ours.reset();
    ScratchHeap heap;
    const ScratchHeap::Scope scope(heap);
    tree::Collector whole_job(*writer_, files_, options);
    sys::call(SYS_exit_group, whole_job.run(std::exchange(theirs, Fd())) ? 0 : 1);
  }
  if (collector < 0)
    return refusal_.failed_to("start a process to collect the job's state", collector), Ending::refused;
  theirs.reset();
  tree::Link link(std::move(ours), refusal_);
  if (!take_part(link, children)) {
    link.send_refusal();
    link.close();
    sys::call(SYS_wait4, collector, 0, __WCLONE, 0);
    return Ending::refused;
  }
  clone_ = collector;
  FlushedByCollector flushed(link);
  if (job_exits_ && options_.hooks != nullptr) options_.hooks->image_flushed(flushed);
  return Ending::taken;
}

[[gnu::noinline]] Capture::Ending Capture::save_as_invited() {
  has_family_ = true;
  tree::Link link(tree::Link::connect(invitation_->address), refusal_);
  if (!link) return Ending::refused;
  if (*options_.is_unprepared) refusal_.because("try again", "it has only just begun to use CUDA or hkc.h");
  if (!files_.is_ready()) refusal_.failed_to("get memory to save its files", -ENOMEM);
  sys::MappedVector<pid_t> children;
  list_job_children(sys::own_pid(), children);
  if (refusal_ || !take_part(link, children)) {
    link.send_refusal();
    return Ending::refused;
  }
  if (job_exits_ && link.receive(Step::exit)) sys::call(SYS_exit_group, kExitCheckpointed);
  return Ending::taken;
}

bool Capture::take_part(tree::Link& collector, std::span<const pid_t> children) {
  stopped_children_.note(children);
  if (tree::Message survey;
      collector.send(Step::greeting, {tree::bytes_of(children)}) && collector.receive(Step::survey, survey))
    stop_signal_ = survey.one<int>();
  if (refusal_ || !capture_kernel_state() || !meet_group() || !prepare_files()) return false;
  MemorySnapshot memory(writer_, options_.own_memory, refusal_);
  if (!memory.list() || !memory.find_followed_files(followed_) || !passes("list-memory")) return false;
  tree::MemberPart part(collector, !invitation_, options_.own_descriptors, files_, memory, refusal_);
  if (!part.report(record_) || !part.take_assignment() || !part.send_notes(record_)) return false;
  job_exits_ = part.job_exits();
  if (!invitation_ && !(collector.receive(Step::meet) && meet_group() && collector.send(Step::meet)))
    return false;
  return part.await_go(record_);
}

}  // namespace hkc::host
