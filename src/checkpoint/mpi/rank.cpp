#include "src/checkpoint/mpi/rank.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "src/base/bytes.h"
#include "src/base/log.h"
#include "src/base/process/launcher.h"
#include "src/checkpoint/device/suspension.h"
#include "src/checkpoint/sequence.h"
#include "src/driver/real_dlsym.h"
#include "src/group/refusal.h"
#include "src/ranks/proxy.h"

namespace hkc::checkpoint {

using group::Vote;

namespace {

constexpr std::chrono::seconds kPatienceForInit{10};
constexpr std::chrono::seconds kLongestEcho{1};
constexpr std::chrono::milliseconds kGlance{1};

[[noreturn]] void end_rank(uint32_t rank, const Error& why) {
  log_error("rank {}: {}", rank, why.message());
  end_process(kExitFailure);
}

bool runs_real_mpi() {
  const auto says_yes = [](const char* name) {
    auto* ask = reinterpret_cast<int (*)(int*)>(driver::real_dlsym()(RTLD_DEFAULT, name));
    int flag = 0;
    return ask != nullptr && ask(&flag) == 0 && flag != 0;
  };
  return says_yes("PMPI_Initialized") && !says_yes("PMPI_Finalized");
}

}  // namespace

void MpiRank::expect() {
  rank_ = launcher_place().value_or(LauncherPlace{}).rank;
  state_ = State::expected;
}

// The proxy is started here and not by the checkpoint thread, since the caller may hold the loader's lock.
void MpiRank::join(ranks::Joining& joining, const std::function<void()>& wake) {
  state_ = State::starting;
  const Status started = attempt([&] {
    ranks::Proxy proxy = ranks::start_proxy().value();
    rank_ = joining.rank = proxy.rank;
    joining.size = proxy.size;
    joining.collectives = [] { return settings().collectives; };
    joining.wire = joining.stand_in->make_wire(proxy.rank, proxy.size);
    socket_ = host::files::OwnFd::adopt(std::move(proxy.socket)).value();
  });
  if (!started) end_rank(rank_, started.error());
  joining_ = joining;
  state_ = State::offered;
  wake();
  while (state_ == State::offered) std::this_thread::sleep_for(kGlance);
}

void MpiRank::leave(const std::function<void()>& wake) {
  if (!involved()) return;  // A forked child is no rank.
  leaving_ = true;
  wake();
  while (state_ != State::left) std::this_thread::sleep_for(kGlance);
}

std::optional<Error> MpiRank::blocker() const {
  if (state_ == State::absent) {
    if (!runs_real_mpi()) return std::nullopt;
    return error("the program runs MPI itself, whose connections can't be saved")
        .advise("start each rank with hkc run, as in 'mpirun -np 4 hkc run -- PROGRAM'");
  }
  if (state_ < State::member)
    return error("the program has not called MPI_Init yet").advise("ask again later");
  if (state_ > State::member)
    return error("the program has reached the end of MPI_Finalize")
        .advise("it can be saved only before that");
  return std::nullopt;
}

bool MpiRank::pending() const {
  if (state_ == State::member) return !group_->stalled() && (group_->summoned() || leaving_);
  return state_ == State::offered || (state_ == State::closed && leaving_);
}

Status MpiRank::meet(Run& run, std::optional<Request>& request, bool signalled) {
  if (request) await_start();
  if (state_ == State::offered) take_offer(run);
  if (state_ != State::member && state_ != State::closed) return {};

  group_->listen();
  if (group_->closed()) state_ = State::closed;
  reopen_rings();
  Status opened =
      state_ == State::member && (request || pending()) ? open_round(request, signalled) : Status();
  const bool last = state_ == State::closed && leaving_;
  if (last) group_->disband();
  end_if_proxy_is_lost();
  if (last) {
    socket_.reset();
    state_ = State::left;
  }
  return opened;
}

void MpiRank::await_start() const {
  const Clock::time_point deadline = Clock::now() + kPatienceForInit;
  while (state_ == State::starting || (state_ == State::expected && Clock::now() < deadline))
    std::this_thread::sleep_for(10 * kGlance);
}

// Like MPI_Init itself, this waits for the other ranks however long they take.
void MpiRank::take_offer(Run& run) {
  attach_wire({});
  const Vote sum = hear_rank_zero(run.identity().run, run.stem());
  run.join(sum.run, sum.stem, rank_, joining_.size);
  run.share_history(hear_rank_zero("", std::filesystem::path(run.history_folder()).filename()).stem);
  reopen_rings();
  state_ = State::member;
}

Vote MpiRank::hear_rank_zero(const std::string& run, const std::string& stem) {
  Vote vote;
  if (rank_ == 0) {
    group::copy_text(vote.run, run);
    group::copy_text(vote.stem, stem);
  }
  const Vote sum = group_->agree(group::Phase::join, vote, group::kNoDeadline);
  end_if_proxy_is_lost();
  if (sum.refused()) end_rank(rank_, group::refusal_in(sum));
  return sum;
}

void MpiRank::attach_wire(std::string_view backlog) {
  group_.emplace(socket_, rank_);
  group_->tell_proxy(ranks::Verb::attach, BytesOut().put(ranks::kProtocolVersion).append(backlog).bytes(),
                     joining_.wire);
}

// A rank that leaves has met all the others in MPI_Finalize. It opens the last round, and waits as they
// would.
Status MpiRank::open_round(std::optional<Request>& request, bool signalled) {
  const bool leaving = leaving_;
  Vote vote{.flags = (signalled ? Vote::kSignalled : 0U) | (leaving ? Vote::kLeaving : 0U)};
  if (request)
    vote.flags |= Vote::kAsked | (request->exit ? Vote::kExit : 0U) | (request->urgent ? Vote::kUrgent : 0U);
  const Clock::time_point start = request ? request->time : Clock::now();

  // A rank that was late first catches up with the rounds that were refused in its name.
  Vote sum;
  do {
    sum = group_->agree(group::Phase::open, vote, leaving ? group::kNoDeadline : short_deadline());
    if (group_->closed()) state_ = State::closed;
  } while (group_->missed_last_vote() && state_ == State::member && request);
  if (group_->missed_last_vote()) return {};

  signalled_round_ = (sum.flags & Vote::kSignalled) != 0 ? Clock::now() : Clock::time_point{};
  if ((sum.flags & Vote::kAsked) != 0 || sum.refused())
    request = {start, (sum.flags & Vote::kExit) != 0, (sum.flags & Vote::kUrgent) != 0};
  return sum.refused() ? group::refusal_in(sum) : Status();
}

// A signal that comes after the round's end may answer the line that reports it, and so is no echo.
MpiRank::Clock::time_point MpiRank::echoes_until() const {
  if (signalled_round_ == Clock::time_point{}) return {};
  return std::min(signalled_round_ + kLongestEcho, Clock::now() - group_->since_round_ended());
}

void MpiRank::end_if_proxy_is_lost() const {
  if (!group_ || !group_->lost()) return;
  end_rank(
      rank_,
      error("its MPI proxy has died, so the job ends").advise("its complete checkpoints can be restarted"));
}

void MpiRank::close_rings() {
  if (std::exchange(rings_are_open_, false)) joining_.stand_in->close_rings();
}

// While an abandoned vote to hold may yet pass, a late rank would take this one's rings for closed.
void MpiRank::reopen_rings() {
  if (rings_are_open_ || group_->stalled()) return;
  ranks::Neighbour neighbour;
  for (uint32_t number = 0; const Fd wire{group_->ask_for_neighbour(number, neighbour, short_deadline())};
       ++number)
    joining_.stand_in->add_neighbour(neighbour, wire.get());
  joining_.stand_in->open_rings();
  rings_are_open_ = true;
}

void MpiRank::reconnect(const host::Restarted& restart, std::string_view backlog) {
  const auto number = restart.values.find(ranks::kProxyKey);
  if (number == restart.values.end()) end_rank(rank_, error("it was restarted without an MPI proxy"));
  Result<host::files::OwnFd> own = host::files::OwnFd::adopt(Fd(std::stoi(number->second)));
  if (!own) end_rank(rank_, own.error());
  socket_ = std::move(*own);
  signalled_round_ = {};
  attach_wire(backlog);
}

}  // namespace hkc::checkpoint
