// The state of a job's vote. It lies in .JOB.stretch in HKC_DIR, so that a later `hkc run` can finish a vote.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/voting/ballot.h"

namespace hkc::jobs {

// An image that a run has saved.
struct RunImage {
  uint64_t sequence = 0;
  uint64_t output_bytes = 0;  // How much of Stretch::output lies before it.

  void fields(auto& io) { io(sequence, output_bytes); }
};

struct EndedRun {
  voting::Ballot ballot;
  std::vector<RunImage> images;  // The last is at the stretch's end, unless that is the program's.
  uint64_t milliseconds = 0;

  void fields(auto& io) { io(ballot, images, milliseconds); }
};

struct Stretch {
  std::string base;  // The name of an image. Empty while no vote is under way.
  std::vector<EndedRun> ended;
  // The latest run has ended without a majority. Until the next is under way, its images and its output
  // stand, in case that one is refused.
  bool awaits_rerun = false;
  // Of the latest run.
  std::vector<RunImage> images;
  std::string output;  // In the frames of output_relay.h.

  void fields(auto& io) { io(base, ended, awaits_rerun, images, output); }
};

struct VoteState {
  std::string run;
  Stretch stretch;
  // With no stretch: how many checkpoints are to pass, the last of which is the next base. At 0 the base is
  // taken at the next launch.
  unsigned to_skip = 0;
  unsigned misses = 0;  // Votes in a row that decided nothing.
  bool has_told_of_disagreement = false;
  bool has_given_up = false;
  std::vector<std::string> outvoted_gpus;  // By UUID, once for each time.

  void fields(auto& io) {
    io(run, stretch, to_skip, misses, has_told_of_disagreement, has_given_up, outvoted_gpus);
  }
};

// Of an image with this name; 0 if it is not one that hkc gives.
uint64_t sequence_of(const std::string& image);

// A new one if there is none. These only warn of an error, since the job can go on without the file.
VoteState load_vote_state(const Settings& settings);
void save_vote_state(const Settings& settings, const VoteState& state);
void delete_vote_state(const Settings& settings);

}  // namespace hkc::jobs
