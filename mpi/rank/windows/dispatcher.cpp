#include "mpi/rank/windows/dispatcher.h"

#include <pthread.h>

#include <csignal>
#include <set>
#include <thread>

#include "mpi/rank/entry.h"

namespace hkc::mpi {
namespace {

class Dispatcher final : public Task {
 public:
  Dispatcher() : Task(&object(MPI_COMM_WORLD)) {
    runs_in_background = true;
    listen();
  }

  void add(uint64_t window, Target& target) { targets_[window] = &target; }
  void remove(uint64_t window) {
    targets_.erase(window);
    busy_.erase(window);
  }
  void start_thread();
  bool advance() override;

 private:
  using Clock = std::chrono::steady_clock;

  void listen();
  bool advance(uint64_t window);
  void serve_in_background();

  std::map<uint64_t, Target*> targets_;
  std::set<uint64_t> busy_;
  Ref<Receive> next_order_;
  char message_[kOrderBytes] = {};
  uint64_t steps_ = 0;
  bool has_thread_ = false;
};

Dispatcher* the_dispatcher = nullptr;

void Dispatcher::listen() {
  next_order_ = new Receive(*communicator, Buffer::of_host_bytes(message_, sizeof message_));
  transport->receive(*next_order_, {context_of_orders(), MPI_ANY_SOURCE, 0});
}

bool Dispatcher::advance() {
  bool moved = false;
  // Each order is carried out before the next is taken, so that the rest of its messages do not pile up.
  for (; next_order_->done; listen(), moved = true) {
    const std::string_view message(message_, next_order_->status._ucount);
    const uint64_t window = BytesIn(message).get<Order>().window;
    const auto found = targets_.find(window);
    if (found == targets_.end()) end_job(MPI_ERR_WIN, "a one-sided call has come for a window that is freed");
    found->second->take(next_order_->status.MPI_SOURCE, message);
    advance(window);
  }
  for (auto next = busy_.begin(); next != busy_.end();) moved |= advance(*next++);
  steps_ += moved;
  return moved;
}

bool Dispatcher::advance(uint64_t window) {
  Target& target = *targets_.at(window);
  const bool moved = target.advance();
  if (target.is_idle()) {
    busy_.erase(window);
  } else {
    busy_.insert(window);
  }
  return moved;
}

// It naps for an eighth of the time since it last found work. So a rank that others keep asking answers soon,
// and one that nobody asks is hardly disturbed.
void Dispatcher::serve_in_background() {
  constexpr std::chrono::microseconds kShortestNap{20};
  constexpr std::chrono::milliseconds kLongestNap{4};
  Clock::time_point last_work = Clock::now() - 8 * kLongestNap;
  for (bool wanted = true; wanted;) {
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>((Clock::now() - last_work) / 8, kShortestNap, kLongestNap));
    enter("the thread that serves windows", nullptr, [&] {
      wanted = has_thread_ = !targets_.empty() && object_at(MPI_COMM_WORLD) != nullptr;
      const uint64_t before = steps_;
      if (wanted) transport->progress(Transport::Caller::background);
      const auto moves_data = [&](uint64_t window) { return targets_.at(window)->is_moving_data(); };
      if (steps_ != before || std::ranges::any_of(busy_, moves_data)) last_work = Clock::now();
    });
  }
}

void Dispatcher::start_thread() {
  if (has_thread_) return;
  Turn::begin_locking();
  // The app's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread = {};
  const auto serve = [](void*) -> void* { return the_dispatcher->serve_in_background(), nullptr; };
  const int code = pthread_create(&thread, nullptr, serve, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (code != 0) end_job(MPI_ERR_INTERN, "can't start the thread that serves windows; see ulimit -u");
  pthread_setname_np(thread, "hkc-mpi-windows");
  pthread_detach(thread);
  has_thread_ = true;
}

}  // namespace

void add_target(uint64_t window, Target& target, bool has_other_ranks) {
  const bool first = the_dispatcher == nullptr;
  if (first) the_dispatcher = new Dispatcher;
  the_dispatcher->add(window, target);
  if (first) transport->run(*the_dispatcher);
  if (has_other_ranks) the_dispatcher->start_thread();
}

void remove_target(uint64_t window) { the_dispatcher->remove(window); }

}  // namespace hkc::mpi
