// Retention for file histories (src/history/format/records.h), the folders ".UUID.history" in HKC_DIR.
//
// A restart undoes every epoch from its image's own to the latest. So a history keeps the epochs from that of
// its oldest image on, at whatever level that image lies, and also after the job has finished. An epoch is
// matched to its checkpoint by the time that both record. What restarts have set aside is never deleted here.
#pragma once

#include <set>
#include <string>

#include "src/store/folders.h"
#include "src/store/publication.h"
#include "src/store/sets.h"

namespace hkc::store {

// These fail() on an error, unless they say otherwise.

// The checkpoints of all jobs that HKC_DIR or this node holds, or that a note places on other nodes.
std::set<Checkpoint> known_checkpoints(const Folders& folders);

// Whether images may go when this one is published, and parts of a history with them.
bool may_expire_histories(const Publication& publication);
// After retention, deletes the epochs in the history of `current` that no checkpoint can reach. `elsewhere`
// adds to the known ones.
void expire_histories(const Publication& publication, const Checkpoint& current,
                      std::set<Checkpoint> elsewhere);

// Deletes the locks and the histories of runs that have no image left. A history goes if its run's lock shows
// that it is dead, or after a day without a checkpoint. This only warns of an error.
void remove_stale_runs(const Publication& publication);

// Deletes the histories of checkpoints that are `gone`, unless another checkpoint needs them.
void remove_histories_of(const Folders& folders, const std::set<Checkpoint>& gone);

// Makes an empty history for a program that is recorded from its start, and returns its name.
std::string make_history(const std::string& shared);
// Has the running program stop recording until its first checkpoint, and frees the room. It does nothing if
// a checkpoint has begun an epoch already.
void give_up_first_epoch(const std::string& folder, std::string_view reason);
// Deletes a history of a program that has ended, unless an image needs it.
void remove_history_without_images(const Folders& folders, const std::string& name);

}  // namespace hkc::store
