#include "src/audit/report.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "src/audit/graph_reader.h"

namespace hkc::audit {
namespace {

constexpr std::string_view kVariantSuffix = "_hkc_run";

struct Tally {
  uint64_t runs = 0;
  uint64_t total_ns = 0;
  uint64_t longest_ns = 0;
  uint64_t longest_wave_ns = 0;
  uint64_t longest_queue_ns = 0;  // From the launch call to the kernel's end.

  void add(uint64_t queued, uint64_t start, uint64_t end, uint64_t waves) {
    ++runs;
    total_ns += end - start;
    longest_ns = std::max(longest_ns, end - start);
    longest_wave_ns = std::max(longest_wave_ns, (end - start) / waves);
    longest_queue_ns = std::max(longest_queue_ns, end - queued);
  }
};

struct KernelFacts {
  std::string freeze;  // Empty if no hook saw it.
  std::string reason;
  uint64_t launched = 0;
  Tally direct;
  Tally in_graphs;
  std::optional<size_t> direct_row;
  std::optional<size_t> in_graphs_row;

  uint64_t surplus() const { return direct.runs - std::min(direct.runs, launched); }
};

uint64_t wait_for(const KernelFacts& kernel, const Tally& tally) {
  // A loop without a site can run for as long as its CTA does.
  if (kernel.freeze == "inflight")
    return kernel.reason.starts_with("stops in each") ? 0 : tally.longest_wave_ns;
  if (kernel.freeze == "cta") return tally.longest_wave_ns;
  // Variants that are queued skip themselves; originals must all run.
  return kernel.freeze == "drain" ? tally.longest_ns : tally.longest_queue_ns;
}

// One process's journal.
class Facts {
 public:
  void read(std::string_view line) {
    Fields fields(line);
    const std::string kind = fields.text();
    if (kind == "ran") {
      read_run(fields);
    } else if (kind == "plan") {
      KernelFacts& kernel = kernels[fields.text()];
      kernel.freeze = fields.text();
      kernel.reason = fields.text();
    } else if (kind == "launched") {
      KernelFacts& kernel = kernels[fields.text()];
      kernel.launched = fields.number();
    } else if (kind == "gpu") {
      for (uint64_t* limit : {&multiprocessors_, &threads_, &ctas_})
        *limit = std::max(*limit, fields.number());
    } else if (kind == "hooked") {
      const uint64_t address = fields.number();
      hooked.emplace(address, fields.number());
    } else if (kind == "allocated") {
      const uint64_t address = fields.number();
      const uint64_t bytes = fields.number();
      ++allocated[{address, bytes}];
    } else if (kind == "dropped") {
      dropped += fields.number();
    } else if (kind == "cupti") {
      has_cupti = true;
    } else if (kind == "no-cupti") {
      no_cupti = fields.text();
    } else if (kind == "end") {
      ended = true;
    } else if (!steps.read(kind, fields)) {
      fields.refuse();
    }
  }

  KernelFacts& kernel_of(const Node& node) {
    return kernels[node.variant.empty() ? node.name : node.variant];
  }

  // Finds how long each node would hold a checkpoint up. Without CUPTI, the kernels also get their times
  // here.
  void count_nodes(LaunchGraph& graph) {
    for (Node& node : graph.nodes) {
      unfinished += takes_time(node.kind) && !node.timed;
      has_event_times |= node.timed;
      node.wait = node.end - node.queued;
      if (node.kind != Kind::kernel) continue;
      KernelFacts& kernel = kernel_of(node);
      Tally alone;
      alone.add(node.queued, node.start, node.end, waves(node.ctas, node.threads));
      if (!node.variant.empty()) node.wait = wait_for(kernel, alone);
      if (has_cupti) continue;
      (node.in_graph ? kernel.in_graphs : kernel.direct)
          .add(node.queued, node.start, node.end, waves(node.ctas, node.threads));
    }
  }

  GraphReader steps;
  std::map<std::string, KernelFacts> kernels;  // By the name that the GPU runs.
  std::set<std::pair<uint64_t, uint64_t>> hooked;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> allocated;  // How often each address and size was.
  std::string no_cupti;
  uint64_t dropped = 0;
  uint64_t untimed = 0;
  uint64_t unfinished = 0;  // Work that the events did not time.
  bool has_cupti = false;
  bool has_event_times = false;
  bool any_ran = false;
  bool ended = false;

 private:
  // The fewest that the GPU could need, which makes a wave the longest that it could be.
  uint64_t waves(uint64_t ctas, uint64_t threads) const {
    const uint64_t resident = multiprocessors_ * std::min(ctas_, threads_ / std::max<uint64_t>(threads, 1));
    return resident == 0 ? 1 : std::max<uint64_t>((ctas + resident - 1) / resident, 1);
  }

  void read_run(Fields& fields) {
    any_ran = true;
    KernelFacts& kernel = kernels[fields.text()];
    uint64_t queued = fields.number();
    const uint64_t start = fields.number();
    const uint64_t end = fields.number();
    const uint64_t ctas = fields.number();
    const uint64_t threads = fields.number();
    const uint64_t graph_launch = fields.number();
    Tally& tally = graph_launch != 0 ? kernel.in_graphs : kernel.direct;
    if (start == 0 || end < start) {
      ++tally.runs;
      ++untimed;
      return;
    }
    if (queued == 0 || queued > start) queued = start;
    if (graph_launch != 0) {
      uint64_t& first = graph_starts_.try_emplace(graph_launch, queued).first->second;
      queued = first = std::min(first, queued);
    }
    tally.add(queued, start, end, waves(ctas, threads));
  }

  uint64_t multiprocessors_ = 0;
  uint64_t threads_ = 0;
  uint64_t ctas_ = 0;
  std::map<uint64_t, uint64_t> graph_starts_;
};

// Returns the id of its row.
size_t merge_kernel(std::vector<KernelReport>& kernels, KernelReport more) {
  const auto key = [](const KernelReport& each) { return std::tie(each.name, each.freeze, each.reason); };
  const auto same = std::ranges::find(kernels, key(more), key);
  if (same == kernels.end()) {
    more.id = kernels.size();
    return kernels.emplace_back(std::move(more)).id;
  }
  same->launches += more.launches;
  same->unseen += more.unseen;
  same->total_ns += more.total_ns;
  same->longest_ns = std::max(same->longest_ns, more.longest_ns);
  same->wait_ns = std::max(same->wait_ns, more.wait_ns);
  return same->id;
}

// Launches whose kernel the hooks could not name account for those that CUPTI saw and they did not.
bool has_unseen_launches(const Facts& facts) {
  uint64_t surplus = 0;
  for (const auto& [name, kernel] : facts.kernels) surplus += kernel.surplus();
  const auto unnamed = facts.kernels.find("");
  return facts.ended && facts.has_cupti &&
         surplus > (unnamed == facts.kernels.end() ? 0 : unnamed->second.launched);
}

void add_kernels(Report& report, Facts& facts) {
  const bool any_unseen = has_unseen_launches(facts);
  for (auto& [run_as, kernel] : facts.kernels) {
    const Tally& direct = kernel.direct;
    const Tally& graphs = kernel.in_graphs;
    const bool is_variant = !kernel.freeze.empty() && kernel.freeze != "original";
    const bool has_suffix = is_variant && run_as.ends_with(kVariantSuffix);
    const std::string name = run_as.substr(0, run_as.size() - (has_suffix ? kVariantSuffix.size() : 0));
    // The hooks also count launches that are only captured.
    const uint64_t launches = facts.has_cupti || facts.has_event_times ? direct.runs : kernel.launched;
    if (launches > 0 || (!facts.ended && !kernel.freeze.empty())) {
      kernel.direct_row = merge_kernel(
          report.kernels,
          {name.empty() ? "(unknown)" : name, is_variant ? kernel.freeze : "drain",
           kernel.freeze.empty() ? "the hooks do not know this kernel" : kernel.reason, launches,
           any_unseen ? kernel.surplus() : 0, direct.total_ns, direct.longest_ns, wait_for(kernel, direct)});
    }
    if (graphs.runs > 0) {
      kernel.in_graphs_row =
          merge_kernel(report.kernels, {name, "drain", "it is in a graph, which runs to its end", graphs.runs,
                                        0, graphs.total_ns, graphs.longest_ns, graphs.longest_queue_ns});
    }
  }
  std::ranges::stable_sort(report.kernels, std::greater(), &KernelReport::total_ns);
}

// An allocation may lie inside a range that was mapped as a whole.
void add_allocations(Report& report, const Facts& facts) {
  auto next = facts.hooked.begin();
  uint64_t hooked_until = 0;
  for (const auto& [allocation, count] : facts.allocated) {
    for (; next != facts.hooked.end() && next->first <= allocation.first; ++next)
      hooked_until = std::max(hooked_until, next->first + next->second);
    if (allocation.first < hooked_until) continue;
    report.unseen_allocations += count;
    report.unseen_bytes += count * allocation.second;
  }
}

}  // namespace

uint64_t Report::unseen_launches() const {
  uint64_t sum = 0;
  for (const KernelReport& kernel : kernels) sum += kernel.unseen;
  return sum;
}

const KernelReport* Report::worst() const {
  const auto found = std::ranges::max_element(kernels, {}, &KernelReport::wait_ns);
  return found == kernels.end() || found->wait_ns == 0 ? nullptr : &*found;
}

void Report::add_journal(std::istream& journal) {
  Facts facts;
  // A line without its end was cut short by a kill.
  for (std::string line; std::getline(journal, line) && !journal.eof();) facts.read(line);
  ++processes;
  LaunchGraph graph = facts.steps.build();
  facts.count_nodes(graph);
  has_cupti = has_cupti || facts.has_cupti;
  timed = timed || facts.has_cupti || facts.has_event_times;
  add_kernels(*this, facts);
  for (Node& node : graph.nodes) {
    if (node.kind != Kind::kernel) continue;
    node.row = node.in_graph ? facts.kernel_of(node).in_graphs_row : facts.kernel_of(node).direct_row;
  }
  const auto place = std::ranges::upper_bound(graphs, graph.pid, {}, &LaunchGraph::pid);
  if (facts.has_event_times) graphs.insert(place, std::move(graph));
  if (facts.ended) add_allocations(*this, facts);
  const auto note_gap = [&](bool is_so, const std::string& gap) {
    if (is_so && std::ranges::find(gaps, gap) == gaps.end()) gaps.push_back(gap);
  };
  note_gap(!facts.no_cupti.empty(), facts.no_cupti);
  note_gap(!facts.ended, "a process ended without calling exit, so its last records are missing");
  note_gap(facts.dropped > 0, fmt::format("CUPTI dropped {} records", facts.dropped));
  note_gap(facts.untimed > 0, fmt::format("CUPTI has no times for {} launches", facts.untimed));
  note_gap(facts.has_cupti && !facts.any_ran && !facts.kernels.empty(),
           "CUPTI saw none of the kernels that were launched");
  note_gap(
      facts.ended && facts.unfinished > 0,
      fmt::format("{} pieces of work have no times: they failed, or had not ended when their process did",
                  facts.unfinished));
}

void Report::add_energy(const EnergyLog& log) {
  energy = share_energy(log, graphs);
  std::vector<double> joules(kernels.size());
  for (const LaunchGraph& graph : graphs) {
    for (const Node& node : graph.nodes) {
      if (node.row) joules[*node.row] += node.joules;
    }
  }
  for (KernelReport& kernel : kernels) kernel.joules = joules[kernel.id];
}

}  // namespace hkc::audit
