#pragma once

namespace hkc::host {

// Tells own_rseq_area() where glibc keeps that area. It takes the loader's lock.
void find_rseq_layout();

}  // namespace hkc::host
