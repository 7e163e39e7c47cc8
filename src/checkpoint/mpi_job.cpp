#include "src/checkpoint/mpi_job.h"

#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

#include <thread>

#include "src/base/bytes.h"
#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/base/process/launcher.h"
#include "src/checkpoint/sequence.h"
#include "src/checkpoint/suspension.h"
#include "src/driver/real_dlsym.h"

namespace hkc::checkpoint {

using ranks::Vote;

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

Error lost_proxy() {
  return error("its MPI proxy has died, so the job ends").advise("its complete checkpoints can be restarted");
}

}  // namespace

MpiJob& mpi_job() {
  static auto* const job = new MpiJob;
  return *job;
}

void MpiJob::expect() {
  rank_ = launcher_place().value_or(LauncherPlace{}).rank;
  state_ = State::expected;
}

// The proxy is started here and not by the checkpoint thread, since the caller may hold the loader's lock.
void MpiJob::join(ranks::Joining& joining, const Action& wake) {
  state_ = State::starting;
  const Status started = attempt([&] {
    ranks::Proxy proxy = ranks::start_proxy().value();
    rank_ = joining.rank = proxy.rank;
    joining.size = proxy.size;
    socket_ = host::files::OwnFd::adopt(std::move(proxy.socket)).value();
  });
  if (!started) end_rank(rank_, started.error());
  joining_ = joining;
  state_ = State::offered;
  wake();
  while (state_ == State::offered) std::this_thread::sleep_for(kGlance);
}

void MpiJob::leave(const Action& wake) {
  leaving_ = true;
  wake();
  while (state_ != State::left) std::this_thread::sleep_for(kGlance);
}

std::optional<Error> MpiJob::blocker() const {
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
  if (joining_.obstacle->present != 0) return joining_.obstacle->error();
  return std::nullopt;
}

bool MpiJob::pending() const {
  return state_ == State::offered || summoned_ > opened_ || (leaving_ && state_ != State::left);
}

void MpiJob::take_offer(Run& run) {
  attach();
  Vote vote{.step = Vote::Step::join};
  if (rank_ == 0) {
    ranks::copy_text(vote.run, run.identity().run);
    ranks::copy_text(vote.stem, run.stem());
  }
  if (!cast(ranks::Verb::vote, vote)) end_rank(rank_, sum_.refusal());
  run.join(sum_.run, sum_.stem, rank_, joining_.size);
  host::on_files_recorded([] { return mpi_job().meet_stopped(); });
  state_ = State::member;
}

void MpiJob::attach() {
  send(ranks::Verb::attach, BytesOut().put(ranks::kProtocolVersion).bytes() + backlog_, joining_.wire);
  std::string().swap(backlog_);
}

void MpiJob::await_start() {
  const Clock::time_point deadline = Clock::now() + kPatienceForInit;
  while (state_ == State::starting || (state_ == State::expected && Clock::now() < deadline))
    std::this_thread::sleep_for(10 * kGlance);
}

void MpiJob::meet(Run& run, std::optional<Request>& request, bool signalled) {
  if (request) await_start();
  if (state_ == State::offered) take_offer(run);
  if (state_ == State::member || state_ == State::closed) hear();

  if (state_ == State::member && (request || pending())) {
    Vote vote{.step = Vote::Step::open};
    if (request)
      vote.flags = Vote::kAsked | (request->exit ? Vote::kExit : 0U) | (request->urgent ? Vote::kUrgent : 0U);
    vote.flags |= (signalled ? Vote::kSignalled : 0U) | (leaving_ ? Vote::kLeaving : 0U);
    const Clock::time_point start = request ? request->time : Clock::now();
    ++opened_;
    cast(ranks::Verb::open, vote);
    // A rank that leaves has met all the others in MPI_Finalize, and this is the last round.
    in_round_ = (sum_.flags & Vote::kLeaving) == 0;
    echoes_until_ = (sum_.flags & Vote::kSignalled) != 0 ? Clock::now() + kLongestEcho : Clock::time_point{};
    if (!in_round_) state_ = State::closed;
    if ((sum_.flags & Vote::kAsked) != 0)
      request = Request{.time = start,
                        .exit = (sum_.flags & Vote::kExit) != 0,
                        .urgent = (sum_.flags & Vote::kUrgent) != 0};
  }
  if (state_ == State::closed && leaving_) {
    finish();
    state_ = State::left;
  }
}

void MpiJob::agree_on(Plan& plan) {
  // MPI_Init may have begun since the blockers were looked for.
  if (!in_round_ && involved()) fail(error("the program is starting or ending MPI"));
  if (!in_round_) return;
  Vote vote{.step = Vote::Step::plan, .sequence = plan.sequence};
  if (rank_ == 0) vote.created_ns = plan.manifest.created_ns;
  if (!cast(ranks::Verb::vote, vote)) fail(sum_.refusal());
  plan.sequence = sum_.sequence;
  plan.manifest.created_ns = sum_.created_ns;
}

void MpiJob::hold_messages() {
  if (!in_round_) return;
  fault_point("checkpoint.hold").value();
  if (!cast(ranks::Verb::hold, {.step = Vote::Step::hold})) fail(sum_.refusal());
  holding_ = true;
  joining_.clear_wire();
}

void MpiJob::release_messages() {
  if (std::exchange(holding_, false)) send(ranks::Verb::release);
  std::string().swap(backlog_);
}

Status MpiJob::agree_on_images(image::Manifest& manifest, image::Written& written, const Action& await) {
  if (manifest.ranks == 0) return {};
  Vote vote{
      .step = Vote::Step::saved, .stall_us = written.timing.stall_us, .stored_bytes = written.totals.stored};
  for (const image::Launch& launch : manifest.device.launches) {
    vote.ctas_finished += launch.finished;
    vote.ctas_in_flight += launch.in_flight;
    vote.ctas_unstarted += launch.unstarted;
  }
  if (!in_round_ || !cast(ranks::Verb::vote, vote, await)) return sum_.refusal();
  in_round_ = false;
  written.totals.stored = sum_.stored_bytes;
  written.timing.stall_us = sum_.stall_us;
  manifest.device.launches.clear();
  if (sum_.ctas_finished + sum_.ctas_in_flight + sum_.ctas_unstarted != 0) {
    manifest.device.launches.push_back(
        {.finished = sum_.ctas_finished, .in_flight = sum_.ctas_in_flight, .unstarted = sum_.ctas_unstarted});
  }
  return {};
}

void MpiJob::keep(const std::string& handed_over) { send(ranks::Verb::keep, handed_over); }

void MpiJob::finish() {
  if (state_ < State::member) return;
  send(ranks::Verb::finish);
  answer();
  socket_.reset();
}

Error MpiJob::give_up(const Error& why) {
  release_messages();
  if (in_round_) {
    Vote vote;
    vote.refuse(rank_, why);
    cast(ranks::Verb::vote, vote);
  }
  return std::exchange(voted_down_, false) ? sum_.refusal() : why;
}

void MpiJob::restarted(const host::Restarted& restart) {
  if (state_ < State::member) return;
  const auto number = restart.values.find(ranks::kProxyKey);
  if (number == restart.values.end()) end_rank(rank_, error("it was restarted without an MPI proxy"));
  Result<host::files::OwnFd> own = host::files::OwnFd::adopt(Fd(std::stoi(number->second)));
  if (!own) end_rank(rank_, own.error());
  socket_ = std::move(*own);
  opened_ = summoned_ = 0;
  in_round_ = holding_ = false;
  echoes_until_ = {};
  attach();
}

void MpiJob::send(ranks::Verb verb, std::string_view bytes, int descriptor) const {
  if (!ranks::send_message(fd(), verb, bytes, descriptor)) end_rank(rank_, lost_proxy());
}

ranks::Message MpiJob::receive() {
  Result<ranks::Message> message = ranks::receive_message(fd());
  if (!message) end_rank(rank_, lost_proxy());
  if (message->verb == ranks::Verb::summons) summoned_ = BytesIn(message->bytes).get<uint64_t>();
  return std::move(*message);
}

void MpiJob::hear() {
  for (pollfd link{fd(), POLLIN, 0}; link.fd < 0 || poll(&link, 1, 0) > 0;) receive();
}

std::string MpiJob::answer(const Action& await) {
  for (;;) {
    if (await) await();
    if (ranks::Message message = receive(); message.verb == ranks::Verb::answer)
      return std::move(message.bytes);
  }
}

bool MpiJob::cast(ranks::Verb verb, const Vote& vote, const Action& await) {
  send(verb, {reinterpret_cast<const char*>(&vote), sizeof vote});
  if (vote.step == Vote::Step::saved || vote.refusals != 0)
    echoes_until_ = std::min(echoes_until_, Clock::now());
  std::string bytes = answer(await);
  sum_ = BytesIn(bytes).get<Vote>();
  if (verb == ranks::Verb::hold) backlog_ = std::move(bytes.erase(0, sizeof(Vote)));
  if (sum_.refusals == 0) return true;
  echoes_until_ = std::min(echoes_until_, Clock::now());
  in_round_ = false;
  voted_down_ = true;
  return false;
}

}  // namespace hkc::checkpoint
