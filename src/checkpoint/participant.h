// The two interfaces that the checkpoint sequence drives, and the state that they share. See sequence.h.
#pragma once

#include <optional>
#include <vector>

#include "src/base/error.h"
#include "src/checkpoint/requests/request.h"
#include "src/group/group.h"
#include "src/host/process.h"
#include "src/image/writer.h"
#include "src/store/store.h"

namespace hkc::checkpoint {

// One checkpoint in the making. It lies in the image too, so a restarted process goes on with it.
struct Draft {
  const Request request;
  group::Group& group;

  // The checkpoint was refused for something that the program has, or is doing, and may soon be rid of.
  bool met_obstacle = false;

  // From the phase `agree` on.
  group::Deadline deadline{};  // For the votes that follow.
  store::Destination destination;
  image::Manifest manifest;
  std::vector<Hash> base_chunks;   // Of the image that a delta builds on.
  bool has_earlier_image = false;  // One that a delta could build on, whether or not this is one.
  image::Timing timing;

  // From the phase `detach` on.
  std::optional<image::Writer> writer;
  // A participant's own, for this checkpoint. They are left out of the image.
  std::vector<int> own_descriptors;
  image::MemoryRange own_memory;
  // A participant has read the base or the image back, and found it damaged; or the base is gone.
  bool base_is_damaged = false;
  bool image_is_damaged = false;

  // From the phase `capture` on, in a process that was restarted from the image.
  std::optional<host::Restarted> restart;
};

// Something that belongs to the program but lies outside its memory, such as a device or messages under way.
//
// quiesce() and detach() fail() to refuse the checkpoint. resume() follows every call of quiesce(), and
// attach() every call of detach(), even one that failed part-way. If one of those two fails, the program
// can't run on.
class Participant {
 public:
  // Why a checkpoint would be refused now. This changes nothing and waits for nothing.
  virtual std::vector<Error> blockers() const = 0;
  // About how much it will add to the image.
  virtual uint64_t likely_bytes() const { return 0; }

  // Comes to rest, in a way that is quick to undo. The program's threads still run.
  virtual void quiesce(Draft& draft) = 0;
  // Moves its state into the process's memory or the image, and gives up what no image can hold.
  virtual void detach(Draft& draft) = 0;
  // Undoes detach(), here or in a restarted process.
  virtual void attach(Draft& draft) = 0;
  // Undoes quiesce().
  virtual void resume(Draft& draft) = 0;

 protected:
  ~Participant() = default;
};

// Saves the process itself, and sees its image through to the store. Each step may fail().
class Dumper {
 public:
  // As for a Participant.
  virtual std::vector<Error> blockers() const = 0;
  virtual uint64_t likely_bytes() const = 0;

  // Proposes the draft's destination and manifest.
  virtual void propose(Draft& draft) = 0;
  // Makes the draft's writer.
  virtual void open(Draft& draft) = 0;
  // Stops the threads, takes the snapshot, and lets them run again. It returns once here and once in each
  // restarted process. On a request to exit, it returns here only if the image is not committed.
  virtual void capture(Draft& draft) = 0;
  // Returns the figures of all members' images, once all are safe.
  virtual group::Figures commit(Draft& draft) = 0;
  // Deletes old images, starts copies, and tells everybody.
  virtual void publish(Draft& draft, const group::Figures& figures) = 0;

 protected:
  ~Dumper() = default;
};

}  // namespace hkc::checkpoint
