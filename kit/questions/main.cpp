// questions: what only a real driver and GPU can tell. The GPU kit runs this; see docs/reference/gpu-kit.md.
#include <malloc.h>

#include <algorithm>

#include "kit/questions/gpu.h"
#include "kit/questions/questions.h"
#include "src/base/log.h"
#include "src/base/settings/values.h"
#include "src/driver/gpus.h"

namespace hkc::questions {
namespace {

struct Question {
  std::string_view name;
  void (*ask)();
  const char* text;
  bool managed = false;  // It allocates managed memory.
};

// Those that only launch kernels go first, since a checkpoint may hang and so end the run.
constexpr Question kQuestions[] = {
    {"waiting-lanes", ask_about_waiting_lanes, "Do lanes that wait to reconverge let their siblings stop?"},
    {"gate-and-poll", ask_about_gate_and_poll, "What do a gate and a poll cost?"},
    {"leftovers", ask_about_leftovers, "Which descriptors, mappings and threads does Checkpoint leave?"},
    {"leftovers-nvml", ask_about_leftovers_with_nvml, "And which if the program has used NVML?"},
    {"holes", ask_about_holes, "Does Checkpoint leave holes or placeholders where the driver's ranges were?"},
    {"covered-holes", ask_about_covered_holes, "Does Restore work if the holes are covered with PROT_NONE?"},
    {"host-memory", ask_about_host_memory, "Can another thread use page-locked memory throughout?"},
    {"reservations", ask_about_reservations, "Do address reservations outlast a checkpoint?"},
    {"exportable", ask_about_exportable_memory, "Is cuMemCreate memory with exportable handle types saved?"},
    {"managed-freed", ask_about_freed_managed_memory,
     "Does a checkpoint work after managed memory was used and freed?", true},
    {"managed-address", ask_about_managed_address,
     "Can a hook on mmap steer cuMemAllocManaged back to its old address?", true},
};

void describe_machine() {
  driver::load().value();
  HKC_MUST(cuInit, 0);
  say("{} (sm_{}), CUDA {}, {}", driver::gpu_name(0), driver::gpu_sm(0),
      driver::format_version(driver::version()), driver::path());
}

// False for wrong usage.
bool obey(const std::vector<std::string>& words) {
  const std::string first = words.empty() ? "" : words[0];
  const auto* question = std::ranges::find(kQuestions, first, &Question::name);
  const size_t bytes = words.size() == 2 ? size_t{parse_count(words[1]).value_or(0)} << 20 : 0;
  if (first == "baselines" && bytes != 0) {
    open_gpu();
    time_baselines(bytes);
    return true;
  }
  if (words.size() != 1) return false;
  if (first == "list") {
    for (const Question& each : kQuestions)
      say("{} {} {}", each.name, each.managed ? "managed" : "plain", each.text);
  } else if (first == "machine") {
    describe_machine();
  } else if (question != std::end(kQuestions)) {
    open_gpu();
    question->ask();
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace hkc::questions

int main(int argc, char** argv) {
  using namespace hkc::questions;
  // Or this program's own buffers could be mapped into the driver's holes.
  mallopt(M_MMAP_MAX, 0);
  hkc::set_log_level(hkc::LogLevel::debug);
  const hkc::Result<bool> understood = hkc::attempt([&] { return obey({argv + 1, argv + argc}); });
  if (!understood) {
    say("no answer: {}", understood.error().message());
    leave(1);
  }
  if (*understood) leave(0);
  say("usage: questions list | machine | QUESTION | baselines MIB");
  leave(2);
}
