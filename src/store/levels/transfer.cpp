#include "src/store/levels/transfer.h"

#include <deque>
#include <map>
#include <set>

#include "src/base/fault.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/streams.h"
#include "src/sys/mapped_vector.h"

namespace hkc::store {
namespace {

// The blocks that a rank holds at once, unless one task needs more.
constexpr size_t kMostBuffers = 64;

uint64_t bytes_at(const Piece& piece, uint64_t position) {
  return std::min(kBlockBytes, piece.size - std::min(piece.size, position));
}

uint64_t buffer_bytes(const Task& task) { return (task.inputs.size() + task.outputs.size()) * kBlockBytes; }

uint64_t longest_piece(const Task& task) {
  uint64_t longest = 0;
  for (const Piece& piece : task.inputs) longest = std::max(longest, piece.size);
  for (const Piece& piece : task.outputs) longest = std::max(longest, piece.size);
  return longest;
}

// The tasks that `rank` has a part in, in the waves that run together. All ranks cut the list alike.
std::vector<std::vector<const Task*>> own_waves(const std::vector<Task>& tasks, const Peers& peers) {
  std::vector<std::vector<const Task*>> waves;
  std::vector<size_t> wave_of(peers.size());
  std::vector<size_t> buffers(peers.size());
  for (const Task& task : tasks) {
    std::map<uint32_t, size_t> needs{{task.worker, task.inputs.size() + task.outputs.size()}};
    for (const Piece& piece : task.inputs) ++needs[piece.place.rank];
    for (const Piece& piece : task.outputs) ++needs[piece.place.rank];
    size_t wave = 0;
    for (const auto& [rank, count] : needs)
      wave = std::max(wave, wave_of[rank] + (buffers[rank] > 0 && buffers[rank] + count > kMostBuffers));
    for (const auto& [rank, count] : needs) {
      buffers[rank] = count + (wave_of[rank] == wave ? buffers[rank] : 0);
      wave_of[rank] = wave;
    }
    if (!needs.contains(peers.rank())) continue;
    waves.resize(wave + 1);
    waves[wave].push_back(&task);
  }
  return waves;
}

// This rank's files. After a file's first fault, nothing more is done with it.
class TransferFiles {
 public:
  TransferFiles(const Folders& folders, const TransferOptions& options)
      : folders_(folders), options_(options) {}

  // Null after a fault.
  char* read(const Piece& piece, std::optional<Stream>& stream) {
    char* block = nullptr;
    guard(piece.place, false, [&] {
      const bool is_parity = piece.place.level == Level::parity;
      if (!sources_.contains(piece.place)) {
        const std::string path = folders_.path(piece.place);
        sources_.emplace(piece.place, is_parity ? Source::parity(path)
                                                : Source::image(path, piece.hash, options_.any_owner));
      }
      if (!stream) {
        stream.emplace(sources_.at(piece.place), piece.offset, piece.size, kBlockBytes,
                       is_parity ? std::optional(piece.hash) : std::nullopt);
      }
      block = stream->next().data();
    });
    return block;
  }

  void write(const Piece& piece, uint64_t position, const char* block) {
    guard(piece.place, true, [&] {
      Output& output = outputs_[piece.place];
      if (!output.sink) output.sink.emplace(folders_.make(piece.place.level), piece.place.name, piece.size);
      const uint64_t size = bytes_at(piece, position);
      output.sink->write(piece.offset + position, block, size);
      output.end = std::max(output.end, piece.offset + piece.size);
      if (piece.place.level == Level::parity)
        output.hashes[piece.offset] = extend_hash(output.hashes[piece.offset], block, size);
    });
  }

  void publish_all_but(const std::set<Place>& spoiled) {
    for (auto& entry : outputs_) {
      const Place& place = entry.first;
      Output& output = entry.second;
      if (spoiled.contains(place)) continue;
      guard(place, true, [&] {
        if (place.level == Level::parity) {
          std::vector<Hash> hashes;
          hashes.reserve(output.hashes.size());
          for (const auto& [offset, hash] : output.hashes) hashes.push_back(hash);
          const std::string trailer = options_.trailer(place, hashes);
          output.sink->write(output.end, trailer.data(), trailer.size());
        }
        output.sink->publish(true);
      });
    }
  }

  void guard(const Place& place, bool writing, const std::function<void()>& work) {
    if (failed_.contains(place)) return;
    const Status done = attempt(work);
    if (done) return;
    failed_.insert(place);
    faults_.push_back({place, done.error().message(), writing, done.error().os_error});
  }

  const std::vector<FileError>& faults() const { return faults_; }

 private:
  struct Output {
    std::optional<Sink> sink;
    uint64_t end = 0;
    std::map<uint64_t, Hash> hashes;  // By the piece's offset.
  };

  const Folders& folders_;
  const TransferOptions& options_;
  std::map<Place, Source> sources_;
  std::map<Place, Output> outputs_;
  std::set<Place> failed_;
  std::vector<FileError> faults_;
};

struct Messages {
  std::vector<Peers::Send> sends;
  std::vector<Peers::Receive> receives;

  // `me` may be either end, both or neither.
  void add(uint32_t me, uint32_t from, uint32_t to, char* block, uint64_t size) {
    if (size == 0 || from == to) return;
    if (me == from) sends.push_back({to, std::as_bytes(std::span(block, size))});
    if (me == to) receives.push_back({from, std::as_writable_bytes(std::span(block, size))});
  }
  void exchange(Peers& peers) {
    if (!sends.empty() || !receives.empty()) peers.exchange(sends, receives);
    sends.clear();
    receives.clear();
  }
};

// This rank's part in one task. The three steps are taken for each block, with an exchange after the first
// two.
class TaskPart {
 public:
  TaskPart(const Task& task, uint32_t me, TransferFiles& files, char* memory)
      : task_(task),
        me_(me),
        files_(files),
        size_(image::round_up_to_page(longest_piece(task))),
        memory_(memory),
        streams_(task.inputs.size()),
        inputs_(task.inputs.size()) {
    if (!task.code || task.worker != me) return;
    std::vector<bool> present;
    present.reserve(task.inputs.size());
    for (const Piece& piece : task.inputs) present.push_back(piece.size != 0);
    for (const Piece& piece : task.outputs) {
      files.guard(piece.place, true, [&] {
        if (!coder_) coder_.emplace(*task.code, present);
      });
    }
  }

  uint64_t size() const { return size_; }

  void read(uint64_t position, Messages& messages) {
    for (size_t i = 0; i < task_.inputs.size(); ++i) {
      const Piece& piece = task_.inputs[i];
      const uint64_t size = bytes_at(piece, position);
      char* block = piece.place.rank == me_ && size > 0 ? files_.read(piece, streams_[i]) : nullptr;
      inputs_[i] = block ? block : buffer(i);
      messages.add(me_, piece.place.rank, task_.worker, inputs_[i], size);
    }
  }

  void work(uint64_t position, Messages& messages) {
    if (coder_ && position < size_) encode(position);
    for (size_t i = 0; i < task_.outputs.size(); ++i)
      messages.add(me_, task_.worker, task_.outputs[i].place.rank, output(i),
                   bytes_at(task_.outputs[i], position));
  }

  void write(uint64_t position) {
    for (size_t i = 0; i < task_.outputs.size(); ++i) {
      const Piece& piece = task_.outputs[i];
      if (piece.place.rank == me_ && position < piece.size) files_.write(piece, position, output(i));
    }
  }

 private:
  char* buffer(size_t number) const { return memory_ + number * kBlockBytes; }
  char* output(size_t number) const { return task_.code ? buffer(task_.inputs.size() + number) : inputs_[0]; }

  void encode(uint64_t position) {
    const uint64_t size = std::min(kBlockBytes, size_ - position);
    std::vector<char*> buffers;
    for (size_t i = 0; i < task_.inputs.size(); ++i) {
      if (task_.inputs[i].size == 0) continue;
      const uint64_t filled = bytes_at(task_.inputs[i], position);
      std::memset(inputs_[i] + filled, 0, size - filled);
      buffers.push_back(inputs_[i]);
    }
    for (size_t i = 0; i < task_.outputs.size(); ++i) buffers.push_back(output(i));
    coder_->apply(size, buffers.data());
  }

  const Task& task_;
  const uint32_t me_;
  TransferFiles& files_;
  const uint64_t size_;
  char* const memory_;
  std::vector<std::optional<Stream>> streams_;
  std::vector<char*> inputs_;
  std::optional<Coder> coder_;
};

// All ranks go through waves, blocks and steps in one order, so none waits for a message that is never sent.
void run_wave(Peers& peers, const std::vector<const Task*>& wave, TransferFiles& files, char* memory) {
  std::deque<TaskPart> parts;
  uint64_t longest = 0;
  for (const Task* task : wave) {
    longest = std::max(longest, parts.emplace_back(*task, peers.rank(), files, memory).size());
    memory += buffer_bytes(*task);
  }
  Messages messages;
  for (uint64_t position = 0; position < longest; position += kBlockBytes) {
    for (TaskPart& part : parts) part.read(position, messages);
    messages.exchange(peers);
    for (TaskPart& part : parts) part.work(position, messages);
    messages.exchange(peers);
    for (TaskPart& part : parts) part.write(position);
  }
}

// Beforehand, since a rank that gave up half-way would leave the others waiting. Only the pages that are used
// take memory. Returns the reason if it fails.
std::vector<std::string> reserve_buffers(sys::MappedVector<char>& memory,
                                         const std::vector<std::vector<const Task*>>& waves,
                                         const Peers& peers) {
  for (const std::vector<const Task*>& wave : waves) {
    uint64_t bytes = 0;
    for (const Task* task : wave) bytes += buffer_bytes(*task);
    if (fault_at("levels.memory") || !memory.resize(bytes))
      return {fmt::format("rank {} can't get {} for a copy", peers.rank(), format_bytes(bytes))};
  }
  return {};
}

std::set<Place> spoiled_files(const std::vector<Task>& tasks, const std::vector<FileError>& faults) {
  std::set<Place> faulty;
  for (const FileError& fault : faults) faulty.insert(fault.place);
  std::set<Place> spoiled = faulty;
  for (const Task& task : tasks) {
    if (std::ranges::any_of(task.inputs,
                            [&](const Piece& in) { return in.size != 0 && faulty.contains(in.place); })) {
      for (const Piece& piece : task.outputs) spoiled.insert(piece.place);
    }
  }
  return spoiled;
}

}  // namespace

Task copy_task(const ImageInfo& image, const Place& from, const Place& to) {
  return {to.rank, {{from, 0, image.size, image.id}}, {{to, 0, image.size}}};
}

Transferred transfer(Peers& peers, const Folders& folders, const std::vector<Task>& tasks,
                     const TransferOptions& options) {
  const std::vector<std::vector<const Task*>> waves = own_waves(tasks, peers);
  sys::MappedVector<char> memory;
  if (const std::vector<std::string> shortages = gather_lists(peers, reserve_buffers(memory, waves, peers));
      !shortages.empty()) {
    Transferred nothing;
    for (const Task& task : tasks) nothing.faults.push_back({task.outputs[0].place, shortages[0], true});
    return nothing;
  }
  TransferFiles files(folders, options);
  for (const std::vector<const Task*>& wave : waves) run_wave(peers, wave, files, memory.data());
  files.publish_all_but(spoiled_files(tasks, gather_lists(peers, files.faults())));
  Transferred result{.faults = gather_lists(peers, files.faults())};
  std::set<Place> seen = spoiled_files(tasks, result.faults);
  for (const Task& task : tasks) {
    for (const Piece& piece : task.outputs) {
      if (seen.insert(piece.place).second) result.written.push_back(piece.place);
    }
  }
  return result;
}

}  // namespace hkc::store
