#include "tests/levels/rig/cluster.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include "src/image/reader.h"

namespace hkc::store {
namespace {

constexpr uint64_t kExtentStride = uint64_t{1} << 32;

// So that the images of a group differ in size.
uint32_t extents_of(uint32_t rank) { return 3 + rank * 5 % 7; }

void demand(bool holds, const std::string& otherwise) {
  if (holds) return;
  log_error("{}", otherwise);
  std::abort();
}

}  // namespace

Cluster::Cluster(std::string root, Placement placement, Assignments given)
    : assignments(std::move(given)),
      root_(std::move(root)),
      placement_(std::move(placement)),
      origins_(placement_.size()),
      chains_(placement_.size()) {}

Settings Cluster::settings(char node) const {
  Assignments all{"HKC_DIR=" + shared(), "HKC_LOCAL_DIR=" + root_ + "/local",
                  fmt::format("HKC_NODE={}", node)};
  all.insert(all.end(), assignments.begin(), assignments.end());
  return apply_settings({}, all).value();
}

std::string Cluster::folder(char node, Level level) const {
  return Folders::find(shared(), "", {node}).of(level);
}

std::string Cluster::name(uint32_t rank, uint64_t sequence) const {
  return ImageName{stem, rank, sequence}.text();
}

void Cluster::lose(std::string_view nodes) const {
  for (const char node : nodes) std::filesystem::remove_all(folder(node));
}

std::vector<uint64_t> Cluster::held(const std::string& folder) {
  std::set<uint64_t> numbers;
  for (const std::string& name : names_in(folder)) {
    if (const auto parsed = ImageName::parse(name.substr(0, name.rfind(".parity"))))
      numbers.insert(parsed->sequence);
  }
  return {numbers.begin(), numbers.end()};
}

// The second extent compresses well.
std::string Cluster::extent(uint32_t rank, uint64_t sequence, uint32_t number) const {
  const uint64_t version = (sequence + number) / extents_of(rank);
  std::mt19937_64 random(version << 20 | rank << 8 | number);
  std::vector<uint64_t> words(extent_bytes / 8 + 1);
  for (uint64_t& word : words) word = number == 1 ? random() % 4 : random();
  return {reinterpret_cast<const char*>(words.data()), extent_bytes};
}

std::string Cluster::write_image(uint32_t rank, bool exiting) {
  const Settings own = settings(placement_[rank]);
  image::WriterOptions options{.folder = next_destination(own, {run, stem, rank}, 0, exiting)->folder,
                               .name = name(rank, sequence_),
                               .sequence = sequence_,
                               .compression = compression};
  image::Manifest manifest{.run = run,
                           .job = job,
                           .rank = rank,
                           .ranks = static_cast<uint32_t>(placement_.size()),
                           .host = own.node,
                           .created_ns = created_ns_};
  std::vector<std::string>& chain = chains_[rank];
  std::vector<Hash> base_chunks;
  if (!chain.empty() && chain.size() <= own.incremental && folder_of(chain.back()) == options.folder) {
    const image::Reader base = image::Reader::open(chain.back()).value();
    manifest.base = {name_of(chain.back()), base.id()};
    options.base_chunks = base_chunks = base.chunk_hashes();
  } else {
    chain.clear();
  }
  image::Writer writer = image::Writer::create(options, manifest).value();
  std::deque<std::string> memory;
  for (uint32_t number = 0; number < extents_of(rank); ++number)
    writer.add("memory", number * kExtentStride, memory.emplace_back(extent(rank, sequence_, number)).data(),
               extent_bytes);
  writer.commit();
  chain.push_back(writer.outcome()->path);
  return to_bytes(publication_of(own, chain.back(), origins_[rank], exiting, sequence_ == 1));
}

void Cluster::next_sequence() {
  static uint64_t clock = 0;
  created_ns_ = ++clock;
  for (const char node : placement_)
    sequence_ = std::max(sequence_, last_sequence(settings(node), stem).value());
  ++sequence_;
}

World& Cluster::world() {
  if (!world_) world_.emplace(placement_.size());
  return *world_;
}

uint64_t Cluster::start_checkpoint(bool exiting) {
  next_sequence();
  std::vector<std::string> handed;
  handed.reserve(placement_.size());
  for (uint32_t rank = 0; rank < placement_.size(); ++rank) handed.push_back(write_image(rank, exiting));
  while (keepers_.size() < placement_.size()) keepers_.emplace_back(world().peers(keepers_.size()));
  for (uint32_t rank = 0; rank < placement_.size(); ++rank) keepers_[rank].add(handed[rank]);
  return sequence_;
}

void Cluster::finish() {
  world_->each([&](uint32_t rank) { keepers_[rank].finish(); });
  kill();
}

void Cluster::checkpoints(int count) {
  for (int i = 0; i < count; ++i) {
    start_checkpoint();
    finish();
  }
}

void Cluster::interrupted_checkpoint(const std::vector<uint32_t>& late) {
  next_sequence();
  for (uint32_t rank = 0; rank < placement_.size(); ++rank) {
    if (std::ranges::count(late, rank) == 0) write_image(rank, false);
  }
}

void Cluster::kill() {
  if (world_) world_->end();
  keepers_.clear();
  world_.reset();
}

void Cluster::check_image(uint32_t rank, const Recovered& recovered) const {
  const image::Reader reader = image::Reader::open(recovered.path).value();
  demand(reader.manifest().rank == rank && reader.sequence() == recovered.checkpoint.sequence &&
             home_folder(recovered.path) == shared(),
         recovered.path + " is not the right image");
  for (uint32_t number = 0; number < extents_of(rank); ++number) {
    std::string bytes(extent_bytes, '?');
    const image::Target target{number * kExtentStride, bytes.size(), bytes.data()};
    demand(reader.read("memory", {&target, 1}) && bytes == extent(rank, reader.sequence(), number),
           recovered.path + " has the wrong contents");
  }
}

Result<uint64_t> Cluster::restart(const Placement& placement, const RecoveryOptions& wanted,
                                  const std::string& target) {
  kill();
  World ranks(placement.size());
  std::vector<Result<std::optional<Recovered>>> outcomes(placement.size(), Error{});
  ranks.each([&](uint32_t rank) {
    outcomes[rank] =
        recover(ranks.peers(rank), {.node = {placement[rank]}}, target.empty() ? shared() : target, wanted);
  });
  const auto summary = [](const Result<std::optional<Recovered>>& outcome) {
    return !outcome ? outcome.error().message() : *outcome ? encode((*outcome)->checkpoint) : "none";
  };
  for (const auto& outcome : outcomes) demand(summary(outcome) == summary(outcomes[0]), "the ranks disagree");
  if (!outcomes[0]) return outcomes[0].error();
  if (!*outcomes[0]) return 0;
  placement_ = placement;
  for (uint32_t rank = 0; rank < placement.size(); ++rank) {
    check_image(rank, **outcomes[rank]);
    origins_[rank] = (*outcomes[rank])->path;
    chains_[rank].clear();
  }
  return sequence_ = (*outcomes[0])->checkpoint.sequence;
}

}  // namespace hkc::store
