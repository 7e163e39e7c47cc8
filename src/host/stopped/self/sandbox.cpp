#include "src/host/stopped/self/sandbox.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <atomic>
#include <cerrno>

#include "src/host/stopped/self/filter_reach.h"
#include "src/host/stopped/self/outset.h"
#include "src/sys/fd_turns.h"

namespace hkc::host {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local const Filter* threads_filter = nullptr;
// The last that was installed on all threads at once.
constinit std::atomic<const Filter*> common_filter{nullptr};
constinit std::atomic<uint64_t> greatest_depth{0};
constinit std::atomic<bool> sealed{false};
constinit std::atomic<bool> namespaces_may_differ{false};

uint64_t depth_of(const Filter* filter) { return filter != nullptr ? filter->depth : 0; }

// One more restriction does no harm, where the kernel asks for it.
void install_again(const Filter* filter, uint64_t above_depth, uint32_t more_flags) {
  for (uint64_t depth = above_depth + 1; depth <= depth_of(filter); ++depth) {
    const Filter* next = filter;
    while (next->depth != depth) next = next->earlier;
    const uint32_t flags = (next->flags & SECCOMP_FILTER_FLAG_LOG) | more_flags;
    long result = sys::call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &next->program);
    if (result == -EACCES && sys::call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0)
      result = sys::call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &next->program);
    if (result != 0) abandon_restart("install the program's seccomp filter", std::min<long>(result, -1));
  }
}

bool refuse_unknown_filter(Refusal& refusal) {
  return refusal.because("start hkc inside the sandbox, and hkc-restart too",
                         "the program has a seccomp filter from before an exec, or that bypassed libc");
}

}  // namespace

const Filter* own_filter() {
  return depth_of(threads_filter) > depth_of(common_filter) ? threads_filter : common_filter.load();
}

void inherit_filter(const Filter* filter) { threads_filter = filter; }

const Filter* prepare_filter(const sock_fprog& program, uint32_t flags) {
  constexpr uint32_t kWithListener = 1U << 3U;
  outset();
  const std::span<const sock_filter> steps(program.filter, program.len);
  sys::MappedVector<Filter> room;
  if ((flags & kWithListener) != 0 || !spares_hkc(steps) ||
      !room.resize(2 + steps.size_bytes() / sizeof(Filter)))
    return nullptr;
  Filter* const copy = room.data();
  room.forget();
  *copy = {own_filter(),
           depth_of(own_filter()) + 1,
           flags,
           {program.len, reinterpret_cast<sock_filter*>(copy + 1)}};
  std::ranges::copy(steps, copy->program.filter);
  return copy;
}

void note_installed(const Filter& filter) {
  threads_filter = &filter;
  if (filter.depth > greatest_depth) greatest_depth = filter.depth;
  if ((filter.flags & SECCOMP_FILTER_FLAG_TSYNC) != 0) common_filter = &filter;
}

void expect_other_namespaces() {
  outset();
  namespaces_may_differ = true;
}

void seal_process() { sealed = true; }

bool is_sealed() { return sealed; }

bool check_sandbox(std::string_view status, Refusal& refusal) {
  if (sealed)
    return refusal.because("have it fail calls with SECCOMP_RET_ERRNO instead",
                           "the program has a seccomp filter that could kill it for hkc's system calls");
  return filters_in(status) <= outset().filters + greatest_depth || refuse_unknown_filter(refusal);
}

void SavedSandbox::capture() {
  filter_ = own_filter();
  has_unknown_filter_ = present_filters() > outset().filters + depth_of(filter_);
  is_confined_ = (namespaces_may_differ || sys::own_tid() == sys::own_pid() || sys::on_own_thread) &&
                 present_confinement() != outset().confinement;
}

bool SavedSandbox::check(Refusal& refusal) const {
  if (has_unknown_filter_) return refuse_unknown_filter(refusal);
  return !is_confined_ ||
         refusal.because(
             "start hkc inside the sandbox or container, and hkc-restart too",
             "the program has entered a namespace, a chroot, a login or a Landlock domain of its own");
}

void SavedSandbox::restore_for_all_threads() { install_again(common_filter, 0, SECCOMP_FILTER_FLAG_TSYNC); }

void SavedSandbox::restore() const { install_again(filter_, depth_of(common_filter), 0); }

}  // namespace hkc::host
