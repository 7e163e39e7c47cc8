#include "src/store/levels/keeper.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "src/base/log.h"
#include "src/store/expiry.h"
#include "src/store/histories.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/flush.h"
#include "src/store/levels/protection.h"

namespace hkc::store {
namespace {

struct KeeperStatus {
  uint64_t added = 0;  // Sets so far.
  bool flush_ended = false;
  std::optional<FileError> flush_fault;

  void fields(auto& io) { io(added, flush_ended, flush_fault); }
};

struct NewImage {
  std::optional<Publication> publication;  // Rank 0's hold for all.
  std::optional<Checkpoint> checkpoint;
  std::string node;

  void fields(auto& io) { io(publication, checkpoint, node); }
};

unsigned more_often(unsigned every, unsigned other) {
  return every == 0 || (other != 0 && other < every) ? other : every;
}

}  // namespace

class Keeper::State {
 public:
  explicit State(Peers& peers) : peers_(peers), thread_([this] { serve(); }) {}
  ~State() { close(Flush::Pace::stop); }

  void add(const std::string& bytes) {
    const Result<Publication> publication = attempt([&] { return publication_from(bytes); });
    if (!publication) log_error("{}", publication.error().message());
    update([&] {
      waiting_.push_back(publication ? *publication : Publication{});
      ++added_;
    });
  }

  void close(Flush::Pace pace) {
    update([&] { closing_ = true, pace_ = std::max(pace_, pace); });
    if (thread_.joinable()) thread_.join();
  }

 private:
  void update(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  bool is_closing() {
    const std::lock_guard lock(mutex_);
    return closing_;
  }

  void serve() {
    pthread_setname_np(pthread_self(), "hkc-levels");
    const Status served = attempt([&] {
      while (step()) {
      }
    });
    if (!served && !is_closing())
      log_error("rank {} no longer copies or deletes checkpoints: {}", peers_.rank(),
                served.error().message());
    stop_flush();
    if (flush_thread_.joinable()) flush_thread_.join();
  }

  // What wakes one rank wakes every rank before long: a new set, or the end of its part of a flush.
  bool step() {
    const std::vector<KeeperStatus> statuses = gather(peers_, await_change());
    const bool flushed = flushing_ && std::ranges::all_of(statuses, &KeeperStatus::flush_ended);
    if (flushed) end_flush(statuses);
    const uint64_t added = std::ranges::max_element(statuses, {}, &KeeperStatus::added)->added;
    if (added > taken_) {
      if (accept(take(added))) protect();
    } else if (!flushed) {
      return false;
    }
    if (current_) expire_and_flush();
    return true;
  }

  KeeperStatus await_change() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return added_ > taken_ || (flushing_ ? flush_ended_ : closing_); });
    return {added_, flush_ended_, flush_fault_};
  }

  // Sets that were overtaken while the last one was copied are left as they are.
  Publication take(uint64_t number) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return added_ >= number || closing_; });
    if (added_ < number) fail(error("this rank has ended before the others"));
    Publication publication;
    for (; taken_ < number; ++taken_, waiting_.pop_front()) publication = std::move(waiting_.front());
    return publication;
  }

  bool accept(const Publication& mine) {
    const Result<ImageInfo> image = describe_image(mine.image);
    const std::vector<NewImage> all =
        gather(peers_, NewImage{peers_.rank() == 0 ? std::optional(mine) : std::nullopt,
                                image ? std::optional(image->checkpoint) : std::nullopt, mine.node});
    const std::string name = checkpoint_name(name_of(all[0].publication->image));
    Ranks strays;
    std::vector<std::string> nodes;
    for (uint32_t rank = 0; rank < all.size(); ++rank) {
      if (!all[rank].checkpoint || all[rank].checkpoint != all[0].checkpoint) strays.push_back(rank);
      if (mine.is_on_node()) nodes.push_back(all[rank].node);
    }
    const std::optional<ImageName> parsed = ImageName::parse(name_of(all[0].publication->image));
    if (!strays.empty() || !parsed || all[0].checkpoint->ranks != all.size()) {
      warn(fmt::format("{} is not copied to other levels: it lacks {}", name, describe_ranks(strays)));
      return false;
    }
    publication_ = *all[0].publication;
    current_ = all[0].checkpoint;
    name_ = name;
    prefix_ = parsed->stem + "-";
    folders_ = Folders::find(mine.dir, mine.local_dir, mine.node);
    const std::vector<uint64_t> held = times_held_for_script();
    if (peers_.rank() == 0) {
      if (mine.first) remove_stale_runs(mine);
      if (const Status noted = write_note(mine, {*current_, name, nodes, {}, held}); !noted)
        warn(noted.error().message());
    }
    return true;
  }

  std::vector<uint64_t> times_held_for_script() const {
    std::vector<uint64_t> times;
    if (!current_->is_of_step() || publication_.levels.local == 0) return times;
    const Survey survey(peers_, folders_, prefix_);
    for (const auto& [checkpoint, images] : survey.checkpoints()) times.push_back(checkpoint.created_ns);
    return times;
  }

  bool is_due_at(const Survey& survey, Level level, unsigned every) const {
    if (every == 0 || !is_whole_at(survey, *current_, Level::local)) return false;
    const Checkpoint* last = newest_at(survey, current_->run, level);
    const uint64_t sequence = std::max(last ? last->sequence : 0, level == Level::shared ? last_flushed_ : 0);
    return publication_.exiting ? sequence != current_->sequence
                                : is_due(every, sequence, current_->sequence);
  }

  void protect() {
    Levels& levels = publication_.levels;
    if (levels.partner == 0 && levels.parity == 0) return;
    const Survey survey(peers_, folders_, prefix_);
    if (survey.nodes().all().size() == 1) {
      warn_once(
          "all ranks are on one node, so what is due for a partner or for parity goes to HKC_DIR instead");
      levels.shared = more_often(levels.shared, more_often(levels.partner, levels.parity));
      return;
    }
    if (is_due_at(survey, Level::partner, levels.partner))
      report("copied to partners", copy_to_partners(peers_, folders_, survey, *current_), survey);
    if (!is_due_at(survey, Level::parity, levels.parity)) return;
    const std::vector<Ranks> groups =
        parity_groups(survey.nodes(), publication_.group_size, publication_.parities);
    // The last group is among the smallest.
    if (groups.back().size() <= publication_.parities) {
      warn_once(fmt::format("with these nodes, parity survives the loss of {}, not of HKC_PARITIES ({})",
                            std::max<size_t>(groups.back().size() - 1, 1), publication_.parities));
    }
    report("protected by parity",
           encode_parity(peers_, folders_, survey, *current_, groups, publication_.parities), survey);
  }

  void expire_and_flush() {
    const Survey survey(peers_, folders_, prefix_);
    if (flushing_ && is_whole_at(survey, *current_, Level::shared)) stop_flush();
    const Expiry expiry(peers_, folders_, survey, publication_, *current_);
    uint64_t kept_bytes = expiry.delete_on_nodes();
    // A flush under way may have brought a base that nothing there needs yet.
    if (!flushing_) kept_bytes = std::max(kept_bytes, expiry.delete_in_shared(abandoned_));
    if (peers_.rank() == 0) room_.check(kept_bytes, publication_);
    if (may_expire_histories(publication_)) expire_history();
    if (!flushing_ && !abandoned_.contains(*current_) &&
        is_due_at(survey, Level::shared, publication_.levels.shared))
      start_flush(survey);
  }

  void expire_history() const {
    const Survey survey(peers_, folders_, prefix_);
    const bool may_miss_one =
        std::ranges::any_of(survey.damaged(), [](const FileError& file) { return file.os_error != 0; });
    if (peers_.rank() != 0 || may_miss_one) return;
    std::set<Checkpoint> on_nodes;
    for (const auto& [checkpoint, images] : survey.checkpoints()) on_nodes.insert(checkpoint);
    const Status expired = attempt([&] { expire_histories(publication_, *current_, on_nodes); });
    if (!expired) warn(fmt::format("{} replaces no file history: {}", name_, expired.error().message()));
  }

  void start_flush(const Survey& survey) {
    flushing_ = {*current_, name_};
    const uint64_t ranks_here = survey.nodes().around(peers_.rank()).size();
    const uint64_t rate = (publication_.flush_rate + ranks_here - 1) / ranks_here;
    const auto end = [this](const Status& outcome) {
      update([&] {
        flush_ended_ = true;
        if (!outcome) flush_fault_ = {{peers_.rank()}, outcome.error().message()};
      });
    };
    update([&] { flush_ended_ = false, flush_stopped_ = false, flush_fault_.reset(); });
    const Status started = attempt([&] {
      Flush flush(folders_, survey, *survey.checkpoints().at(*current_).at(peers_.rank())[0]);
      flush_thread_ = std::thread([this, rate, end, flush = std::move(flush)]() mutable {
        lower_priority();
        // Its files are closed at once, since they may have been deleted.
        end(attempt(
            [&] { Flush(std::move(flush)).run(rate, [this](auto time) { return pace_until(time); }); }));
      });
    });
    if (!started) end(started);
  }

  Flush::Pace pace_until(std::chrono::steady_clock::time_point time) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, time, [&] { return flush_stopped_ || pace_ != Flush::Pace::limited; });
    return flush_stopped_ ? Flush::Pace::stop : pace_;
  }

  void stop_flush() {
    update([&] { flush_stopped_ = true; });
  }

  void end_flush(const std::vector<KeeperStatus>& statuses) {
    if (flush_thread_.joinable()) flush_thread_.join();
    const Note flushed = *std::exchange(flushing_, std::nullopt);
    std::vector<std::string> reasons;
    for (const KeeperStatus& each : statuses) {
      if (each.flush_fault)
        reasons.push_back(fmt::format("rank {}: {}", each.flush_fault->place.rank, each.flush_fault->why));
    }
    if (!reasons.empty() || flush_stopped_) {
      abandoned_.insert(flushed.checkpoint);
      if (!flush_stopped_) warn(fmt::format("{} is not flushed: {}", flushed.name, list_some(reasons)));
      return;
    }
    last_flushed_ = flushed.checkpoint.sequence;
    if (peers_.rank() == 0)
      log_info("flushed to the shared level: {}", printable(folders_.shared + "/" + flushed.name));
  }

  static std::string describe(const std::vector<FileError>& faults, const Survey& survey) {
    std::vector<std::string> reasons;
    reasons.reserve(faults.size());
    for (const FileError& fault : faults)
      reasons.push_back(fmt::format("in {}, {}", survey.describe(fault.place), fault.why));
    return list_some(reasons);
  }

  void report(std::string_view done, const std::vector<FileError>& faults, const Survey& survey) const {
    if (!faults.empty()) return warn(fmt::format("{} is not {}: {}", name_, done, describe(faults, survey)));
    if (peers_.rank() == 0) log_debug("checkpoint {}: {}", done, name_);
  }

  void warn(const std::string& text) const {
    if (peers_.rank() == 0) log_warning("{}", printable(text));
  }

  void warn_once(const std::string& text) {
    if (warned_.insert(text).second) warn(text);
  }

  Peers& peers_;

  // The first thread's own.
  uint64_t taken_ = 0;
  Publication publication_;
  Folders folders_;
  std::optional<Checkpoint> current_;
  std::string name_;
  std::string prefix_;
  std::optional<Note> flushing_;
  uint64_t last_flushed_ = 0;  // A network file system may show new files late.
  std::set<Checkpoint> abandoned_;
  std::set<std::string> warned_;
  RoomWarning room_;
  std::thread flush_thread_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Publication> waiting_;
  uint64_t added_ = 0;
  bool closing_ = false;
  Flush::Pace pace_ = Flush::Pace::limited;
  bool flush_stopped_ = false;
  bool flush_ended_ = false;
  std::optional<FileError> flush_fault_;

  std::thread thread_;  // Last, since it uses all the rest.
};

Keeper::Keeper(Peers& peers) : state_(std::make_unique<State>(peers)) {}
Keeper::~Keeper() = default;
void Keeper::add(const std::string& publication) { state_->add(publication); }
void Keeper::finish() { state_->close(Flush::Pace::full); }

}  // namespace hkc::store
