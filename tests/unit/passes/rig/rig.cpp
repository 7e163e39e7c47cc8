#include "tests/unit/passes/rig/rig.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "ptx-inject/parse/parser.h"

namespace hkc::test {
namespace {

namespace abi = ptx::abi;

constexpr uint64_t kMostInstructions = 2'000'000'000;
constexpr uint32_t kMostRoom = 4;  // For CTAs.

void require(bool holds, const char* what) {
  if (!holds) fail(error("{}", what));
}

void step(softgpu::Launch& launch, uint64_t instructions) {
  if (launch.step(instructions) == softgpu::Launch::State::kTrapped)
    fail(error("{}", launch.trap().message()));
}

softgpu::Counters run_to_end(softgpu::Launch& launch) {
  step(launch, kMostInstructions);
  require(launch.state() == softgpu::Launch::State::kFinished, "the launch does not end");
  return launch.counters();
}

}  // namespace

Rig::Rig(Job job, const ptx::RewriteOptions& options, uint64_t seed) : job_(std::move(job)), random_(seed) {
  ptx::Module module = ptx::parse(job_.ptx).value();
  variants_ = ptx::rewrite_kernel(module, job_.kernel, options).value();
  if (variants_.plan.freeze == ptx::Freeze::original) fail(error("no variants: {}", variants_.plan.reason));
  original_ = softgpu::Module::load(std::move(module), host_).value();
  side_ = softgpu::Module::load(variants_.ptx, host_).value();
  out_ = host_.allocate(job_.words * sizeof(uint32_t));
  in_ = host_.allocate(job_.words * sizeof(uint32_t));
  std::ranges::generate(host_.view<uint32_t>(in_), std::mt19937(7));
  control_ = host_.allocate(sizeof(abi::Control));
  mailbox_ = host_.allocate(sizeof(abi::Mailbox));
}

Memory Rig::memory() {
  const std::span<uint32_t> out = host_.view<uint32_t>(out_);
  Memory memory(out.begin(), out.end());
  for (const softgpu::Variable& variable : original_->variables())
    for (const std::byte byte : host_.bytes(variable.address).first(variable.size))
      memory.push_back(static_cast<uint32_t>(byte));
  return memory;
}

uint32_t& Rig::word_of(const std::string& variable) {
  return at<uint32_t>(original_->find_variable(variable)->address);
}

uint64_t Rig::upload(const void* data, size_t bytes) {
  const uint64_t address = host_.allocate(std::max<size_t>(bytes, 1), abi::kSlotAlignment);
  if (bytes != 0) std::memcpy(host_.bytes(address).data(), data, bytes);
  return address;
}

void Rig::link_variants() {
  for (size_t i = 0; i < variants_.globals.size(); ++i) {
    host_.view<uint64_t>(side_->find_variable(variants_.address_table)->address)[i] =
        original_->find_variable(variants_.globals[i])->address;
  }
  for (const ptx::Constant& constant : variants_.constants) {
    std::memcpy(host_.bytes(side_->find_variable(constant.name)->address).data(),
                host_.bytes(original_->find_variable(constant.name)->address).data(), constant.bytes);
  }
}

uint64_t Rig::slot_bound() const {
  const uint64_t threads = uint64_t{job_.block.x} * job_.block.y * job_.block.z;
  const uint64_t bytes =
      variants_.slot_fixed_bytes + threads * variants_.slot_bytes_per_thread + job_.dynamic_shared_bytes;
  return (bytes + abi::kSlotAlignment - 1) / abi::kSlotAlignment * abi::kSlotAlignment;
}

void Rig::reset_control(uint32_t slots) {
  const uint64_t pool_bytes = std::min(slots, most_resident()) * slot_bound();
  const abi::Mailbox mailbox{.declined = host_.allocate(has_work_left() ? work_.size() : ctas()),
                             .pool = host_.allocate(std::max<uint64_t>(pool_bytes, 1)),
                             .pool_used = host_.allocate(sizeof(uint64_t)),
                             .pool_bytes = pool_bytes,
                             .has_room_for_all = slots >= most_resident()};
  const abi::Control control{
      .mailbox = mailbox_, .dummy_pool_used = host_.allocate(sizeof(uint64_t)), .work = upload_work()};
  at<abi::Mailbox>(mailbox_) = mailbox;
  at<abi::Control>(control_) = control;
}

uint64_t Rig::upload_work() {
  if (!has_work_left()) return 0;
  std::vector<uint32_t> ids;
  std::vector<uint64_t> slots;
  for (const Item& item : work_) {
    ids.push_back(item.cta);
    if (!item.slot.empty()) slots.push_back(upload(item.slot.data(), item.slot.size()));
  }
  if (variants_.resumes_on_original_grid) {
    ids.assign(ctas(), abi::kNever);
    for (uint32_t item = 0; item < work_.size(); ++item) ids[work_[item].cta] = item;
  }
  seated_ = host_.allocate(std::max(seats_, 1U));
  const abi::WorkList list{.grid = {job_.grid.x, job_.grid.y, job_.grid.z},
                           .saved = static_cast<uint32_t>(slots.size()),
                           .ctas = upload(ids.data(), ids.size() * sizeof(uint32_t)),
                           .slots = upload(slots.data(), slots.size() * sizeof(uint64_t)),
                           .started = seated_,
                           .must_start = seats_};
  return upload(&list, sizeof(list));
}

// Its barrier starts in either phase, and the last one is ruined.
uint64_t Rig::new_workspace() {
  constexpr size_t kBarrierWord = 1;
  if (workspace_ != 0) host_.view<uint32_t>(workspace_)[kBarrierWord] = 0x7fffffff;
  workspace_ = host_.allocate(softgpu::kGridWorkspaceBytes);
  host_.view<uint32_t>(workspace_)[kBarrierWord] = random_() << 31;
  return workspace_;
}

uint32_t Rig::most_resident() const { return job_.needs_all_resident ? ctas() : std::min(ctas(), kMostRoom); }

uint32_t Rig::draw_room(bool resumes) {
  // The host makes a launch of which no CTA has started anew, so it has the room that the program counts on.
  const bool is_untouched = work_.size() == ctas() && work_.front().slot.empty();
  if (resumes && !(is_untouched && job_.needs_all_resident))
    return 1 + random_() % std::max(first_room_ - (random_() % 4 != 0), 1U);
  return job_.needs_all_resident ? ctas() : 1 + random_() % kMostRoom;
}

std::unique_ptr<softgpu::Launch> Rig::launch(const softgpu::Module& module, const std::string& name,
                                             softgpu::Dim3 grid) {
  const softgpu::Kernel* kernel = module.find_kernel(name);
  require(kernel != nullptr, "the module lacks the kernel");
  const bool resumes = name == variants_.resume;
  softgpu::LaunchConfig config{.grid = grid,
                               .block = job_.block,
                               .dynamic_shared_bytes = job_.dynamic_shared_bytes,
                               .parameters = std::vector<std::byte>(kernel->parameter_bytes),
                               .seed = random_(),
                               .resident_ctas = draw_room(resumes),
                               .shuffles_ctas = (resumes || !job_.needs_ctas_in_order) && random_() % 4 != 0,
                               .clock = random_() >> 16};
  config.cooperative = job_.is_cooperative;
  if (job_.is_cooperative) config.grid_workspace = new_workspace();
  if (!has_work_left()) first_room_ = config.resident_ctas;
  const auto pass = [&](ptx::Parameter where, uint64_t value) {
    std::memcpy(&config.parameters.at(where.offset), &value, where.size);
  };
  pass(variants_.plan.parameters.at(0), out_);
  pass(variants_.plan.parameters.at(1), in_);
  pass(variants_.plan.parameters.at(2), job_.n);
  if (&module == side_.get()) {
    link_variants();
    pass(variants_.control, control_);
    pass(variants_.seq, ++seq_);
  }
  return softgpu::Launch::create(*kernel, std::move(config)).value();
}

std::unique_ptr<softgpu::Launch> Rig::launch_variant() {
  if (!has_work_left()) return launch(*side_, variants_.run, job_.grid);
  const softgpu::Dim3 one_for_each_item{static_cast<uint32_t>(work_.size()), 1, 1};
  return launch(*side_, variants_.resume, variants_.resumes_on_original_grid ? job_.grid : one_for_each_item);
}

softgpu::Counters Rig::run_original() { return run_to_end(*launch(*original_, job_.kernel, job_.grid)); }

uint32_t Rig::seats_taken() {
  const std::span<std::byte> marks = host_.bytes(seated_).first(seats_);
  return std::ranges::find(marks, std::byte{0}) - marks.begin();
}

// Launches what is left, in turns if there is no room for all that have seats. Null if it ends in a turn.
std::unique_ptr<softgpu::Launch> Rig::seat_all() {
  constexpr uint64_t kTurn = 20'000;
  constexpr unsigned kMostTurns = 10'000;
  for (unsigned turn = 0; turn < kMostTurns; ++turn) {
    reset_control(ctas());
    std::unique_ptr<softgpu::Launch> running = launch_variant();
    if (seats_ > 0) step(*running, kTurn);
    if (seats_ == 0 || seats_taken() == seats_) return running;
    ++turns_;
    stop_now(*running, false);
    if (!has_work_left()) return nullptr;
  }
  fail(error("the turns do not end"));
}

softgpu::Counters Rig::finish() {
  const std::unique_ptr<softgpu::Launch> running = seat_all();
  if (!running) return {};
  const softgpu::Counters counters = run_to_end(*running);
  const Tally tally = collect_records(0);
  require(tally.saved + tally.declined == 0 && at<abi::Control>(control_).skip_from == abi::kNever,
          "an undisturbed launch left a record");
  return counters;
}

Tally Rig::freeze(const Stop& stop) {
  reset_control(variants_.plan.waits || variants_.plan.stops_as_grid ? ctas() : stop.slots);
  at<abi::Mailbox>(mailbox_).has_room_for_all |= stop.promises_room;
  const std::unique_ptr<softgpu::Launch> running = launch_variant();
  if (stop.after != 0) step(*running, stop.after);
  return stop_now(*running, stop.mailbox_only);
}

Tally Rig::stop_now(softgpu::Launch& running, bool mailbox_only) {
  const uint64_t before = running.counters().instructions;
  const uint32_t had_turn = seats_ == 0 ? 0 : seats_taken();
  at<abi::Mailbox>(mailbox_).stop_seq = seq_;
  if (!mailbox_only) std::memcpy(&at<std::byte>(control_), &at<std::byte>(mailbox_), abi::kStopBytes);
  const uint64_t after = run_to_end(running).instructions;
  require(seats_ == 0 || seats_taken() == seats_, "a CTA with a seat did not start");
  require(at<abi::Control>(control_).next_ticket == 0, "the ticket counter was not set back");
  Tally tally = collect_records(had_turn);
  tally.latency = after - before;
  require(!has_work_left() || at<abi::Control>(control_).skip_from == seq_ + 1,
          "a record came without skip_from");
  return tally;
}

bool Rig::follower_is_skipped() {
  const Memory before = memory();
  run_to_end(*launch(*side_, variants_.run, job_.grid));
  return memory() == before;
}

Tally Rig::collect_records(uint32_t had_turn) {
  const abi::Mailbox mailbox = at<abi::Mailbox>(mailbox_);
  const std::span<std::byte> declined = host_.bytes(mailbox.declined);
  if (!has_work_left())
    for (uint32_t cta = 0; cta < ctas(); ++cta) work_.push_back({cta});
  std::map<uint64_t, Item> saved;
  Tally tally;
  const std::span<std::byte> pool = host_.bytes(mailbox.pool).first(mailbox.pool_bytes);
  for (uint64_t offset = 0; offset + sizeof(abi::SlotHeader) <= pool.size(); ++tally.saved) {
    const abi::SlotHeader header = at<abi::SlotHeader>(mailbox.pool + offset);
    if (header.bytes == 0) break;
    require(header.bytes % abi::kSlotAlignment == 0 && header.bytes <= slot_bound() &&
                header.bytes <= pool.size() - offset && header.control == control_ &&
                header.cta < work_.size() && declined[header.cta] == std::byte{0},
            "a slot's header is wrong");
    const std::span<std::byte> slot = pool.subspan(offset, header.bytes);
    saved[header.cta + (header.cta < had_turn ? work_.size() : 0)] = {work_[header.cta].cta,
                                                                      {slot.begin(), slot.end()}};
    offset += header.bytes;
  }
  std::vector<Item> left;
  uint32_t last_saved = 0;
  for (auto& [order, item] : saved) last_saved = std::max(last_saved, left.emplace_back(std::move(item)).cta);
  for (size_t i = 0; i < work_.size(); ++i) {
    if (declined[i] == std::byte{0}) continue;
    require(i >= seats_, "a CTA with a seat declined");
    left.push_back(work_[i]);
    ++tally.declined;
  }
  work_ = std::move(left);
  const auto has_seat = [&](const Item& item) {
    return !saved.empty() && (item.cta <= last_saved || work_.size() <= first_room_);
  };
  seats_ =
      variants_.plan.waits ? std::min<uint32_t>(std::ranges::count_if(work_, has_seat), most_resident()) : 0;
  return tally;
}

Trial compare_frozen_runs(const Job& job, const ptx::RewriteOptions& options, uint64_t seed, unsigned runs) {
  constexpr unsigned kMostStops = 6;
  std::mt19937_64 random(seed);
  Rig plain(job, options, random());
  Rig rewritten(job, options, random());
  Trial trial{plain.variants().plan};
  // All runs go on in the same memory, so each must also find what the last one left.
  uint64_t length = 0;
  for (unsigned run = 0; run <= runs; ++run) {
    plain.run_original();
    for (unsigned stops = 0; run > 0 && stops < kMostStops && (stops == 0 || rewritten.has_work_left());
         ++stops) {
      const Tally tally =
          rewritten.freeze({.after = random() % (length / (1 + stops) + 1),
                            .slots = static_cast<uint32_t>(random() % 5 == 0 ? random() % 2 : 64),
                            .mailbox_only = random() % 8 == 0,
                            .promises_room = random() % 2 == 0});
      trial.saved += tally.saved;
      trial.declined += tally.declined;
      require(!rewritten.has_work_left() || rewritten.follower_is_skipped(), "a later launch ran");
    }
    if (run == 0) length = rewritten.finish().instructions;
    if (rewritten.has_work_left()) rewritten.finish();
    require(plain.memory() == rewritten.memory(),
            run == 0 ? "the run variant's result differs" : "the result differs after a freeze");
  }
  trial.turns = rewritten.turns();
  return trial;
}

}  // namespace hkc::test
