// Files that the app first appends to after a checkpoint. No image knows them, so each is entered, as it was
// when opened, in the file of the run's lock. A restart undoes those that were entered after its image.
#pragma once

#include <string>

#include "src/host/records/files.h"

namespace hkc::host::files {

// While threads are stopped for a checkpoint: entries go to `run_lock` from now on.
JournalMark mark_journal(const std::string& run_lock);
// After a restart with mapped paths. The image's journal is the other run's, and so are its entries.
void leave_journal();
bool is_journal_open();

// For the hooks, so as safe as open() is. Where it fails, nothing is entered.
void enter_in_journal(const char* path, uint64_t size, bool created);

}  // namespace hkc::host::files
