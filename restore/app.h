// What hkc-restart's children do.
#pragma once

#include "restore/channel.h"
#include "restore/image/checked_image.h"
#include "restore/namespaces.h"

namespace hkc::restore {

// Loads the image, waits for `go`, and becomes the app. All signals are blocked.
[[noreturn]] void become_app(CheckedImage& checked, Channel& channel, uint32_t hand_over_flags);

// The first process of the namespaces: starts the app under its old pid, and reaps it and its orphans.
[[noreturn]] void become_init(CheckedImage& checked, Channel& channel, const Namespaces& namespaces,
                              uint32_t hand_over_flags);

}  // namespace hkc::restore
