// How a program that is voted on talks to its supervisor: one connection to an abstract Unix socket for each
// report and its answer, so that no image holds a descriptor of it. A restarted process runs the library in
// its image, so these records may only grow at their ends.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "src/base/file.h"
#include "src/voting/ballot.h"

namespace hkc::voting {

// Holds the socket's name: in the job's environment, and among the values that hkc-restart hands over.
inline constexpr const char* kRefereeVariable = "_HKC_VOTE";

struct Report {
  enum class Event {
    first_launch,  // It has yet to be made.
    restarted,     // From `image`. The GPU has yet to run again.
    saved,         // `image`, away from a stop.
    stopped,       // At a launch, with the GPU at rest, and saved there in `image`.
    obstacle,      // With nothing else to report.
    exiting,
  };

  Event event = Event::first_launch;
  bool is_member = false;  // Of a job that has another root.
  std::string run;
  std::string image;     // Its name.
  std::string refusal;   // Why a stop has no image.
  std::string obstacle;  // Why this program can't be voted on, if there is a reason.
  Ballot ballot;         // At a stop or an exit, within a stretch.

  void fields(auto& io) { io(event, is_member, run, image, refusal, obstacle, ballot); }
};
constexpr Report::Event last_value(Report::Event) { return Report::Event::exiting; }

// They hold until the next report.
struct Orders {
  enum class Action { stop_voting, go_on, end };

  Action action = Action::stop_voting;
  std::string base;                 // The name of the stretch's base. Empty outside a stretch.
  std::optional<uint64_t> stop_at;  // Stop once so many launches have been made.
  bool stops_on_request = false;    // Stop at the first launch after a checkpoint is asked for.

  void fields(auto& io) { io(action, base, stop_at, stops_on_request); }
};
constexpr Orders::Action last_value(Orders::Action) { return Orders::Action::end; }

// Waits for the answer. If the supervisor can't be reached, that is to stop voting.
Orders send_report(const std::string& socket_name, const Report& report);

// The supervisor's end.
class Mailbox {
 public:
  struct Letter {
    Fd connection;
    pid_t sender = 0;

    Result<Report> read() const;
    void answer(const Orders& orders) const;
  };

  // fail()s on an error.
  Mailbox();

  const std::string& name() const { return name_; }
  int fd() const { return socket_.get(); }
  // The next connection from a process of this user's. It does not wait for one.
  std::optional<Letter> take() const;

 private:
  std::string name_;
  Fd socket_;
};

}  // namespace hkc::voting
