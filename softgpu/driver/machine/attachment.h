// The descriptors that tie a process to its devices.
//
// Like NVIDIA's, this driver keeps a pipe and an eventfd for life, and needs them back under the same numbers
// after a restart. It closes /dev/nvidia0 at a checkpoint. A process that was saved while that was open comes
// back with another file in its place, and has lost its devices. /dev/nvidiactl stays open, and only its
// number has to come back.
#pragma once

namespace softgpu::driver {

void open_channels();
// Refuses unless the pipe and the eventfd work. Returns whether they are new ones, as after a restart.
bool probe_channels();

void attach_devices();
void detach_devices();
// The descriptor alone, and not the mappings.
void close_gpu();
// Refuses if the devices are lost.
void check_attachment();

}  // namespace softgpu::driver
