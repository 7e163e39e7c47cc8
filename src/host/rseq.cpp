#include "src/host/rseq.h"

#include "src/elf/next_symbol.h"
#include "src/host/stopped/process/thread.h"

namespace hkc::host {

// Looked up, since glibc has these only from 2.35 on.
void find_rseq_layout() {
  const void* offset = elf::next_symbol("__rseq_offset", "GLIBC_2.35");
  const void* size = elf::next_symbol("__rseq_size", "GLIBC_2.35");
  set_rseq_layout(static_cast<const ptrdiff_t*>(offset), static_cast<const uint32_t*>(size));
}

}  // namespace hkc::host
