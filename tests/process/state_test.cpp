// Each case goes on unharmed after a checkpoint, restarts, and restarts from a checkpoint of that restart.
#include "tests/process/subject.h"

namespace hkc::test {
namespace {

class State : public ProcessTest, public testing::WithParamInterface<const char*> {
 protected:
  void survive(const std::string& machine, const Environment& env = {}) {
    Child original(preloaded(on_machine(machine, subject(GetParam())), env));
    original.await_out("ready");
    const std::string first = checkpoint(original);
    finish(original);

    Child restarted(restart({first}, machine));
    await_signals_held(restarted);
    const std::string second = checkpoint(restarted);
    finish(restarted);
    finish(restart({second}, machine));
  }
};

TEST_P(State, SurvivesTwoRestarts) { survive("usual"); }
TEST_P(State, SurvivesWithoutNamespaces) { survive("no_namespaces"); }
TEST_P(State, SurvivesInTheForegroundOnASmallKernel) {
  survive("small_kernel", {{"HKC_FAULT", "clone-writer:error"}});
}

// jemalloc replaces malloc, has threads of its own, and counts on the pages that it gives back reading as
// zeros.
class UnderJemalloc : public State {};
TEST_P(UnderJemalloc, SurvivesTwoRestarts) {
  const std::string jemalloc = source(".deps/jemalloc/lib/libjemalloc.so.2");
  ASSERT_EQ(access(jemalloc.c_str(), R_OK), 0) << "make test installs " << jemalloc;
  survive("usual", {{"LD_PRELOAD", jemalloc}, {"MALLOC_CONF", "background_thread:true"}});
}

INSTANTIATE_TEST_SUITE_P(Process, UnderJemalloc,
                         testing::Values("busy_threads", "openmp", "starts_processes"),
                         [](const auto& info) { return std::string(info.param); });

INSTANTIATE_TEST_SUITE_P(
    Process, State,
    testing::Values("kinds_of_memory", "one_instant", "huge_reservations", "many_mappings", "guard_pages",
                    "large_block_grows", "heap_and_stack_grow", "small_mapped_files", "other_vdso",
                    "thread_state", "vector_registers", "busy_threads", "robust_mutex", "cancelled_waits",
                    "setuid_with_threads", "main_exits_first", "signal_actions", "pending_signals",
                    "live_child", "inside_a_handler", "own_usr1_handler", "ignores_and_blocks_everything",
                    "waits_for_every_signal", "reads_every_signal", "own_interruption", "timers", "limits",
                    "blocked_transfers", "starts_processes", "unshares", "own_usr1_while_blocked", "openmp",
                    "tiny_stacks", "changes_user_all_the_time", "cpu_time_goes_on", "start_times_stay",
                    "own_scheduling", "own_credentials", "absolute_timers", "own_filters",
                    "private_mapping_follows_its_file", "transfers_in_pieces",
                    "lists_only_its_own_descriptors"),
    [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace hkc::test
