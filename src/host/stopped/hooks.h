// The only way out of a snapshot while the app's threads are stopped.
#pragma once

namespace hkc::host {

// An image whose data has been written while the app stood still.
class FlushedImage {
 public:
  // After RawWriter::set_timing().
  virtual bool commit() noexcept = 0;
  // Returns when the caller is the last process of its job.
  virtual void end_other_processes() noexcept = 0;

 protected:
  ~FlushedImage() = default;
};

// An implementation belongs in an hkc_stopped_library(). Declare its constructor in its header and define it
// there, which puts the overrides under that library's check. They must not use operator new.
class StoppedHooks {
 public:
  // For a process that shares files with others that are saved with it. It is called before and after the
  // files are recorded. False refuses the snapshot.
  virtual bool meet_group() noexcept = 0;

  // Called after a flush in the foreground, even one that failed. It may commit the image and end the
  // process, so that the app never runs past its last image.
  virtual void image_flushed(FlushedImage& flushed) noexcept = 0;

 protected:
#ifdef __cpp_exceptions
  StoppedHooks() = delete;  // Only a stopped library is built without exceptions.
#else
  StoppedHooks() = default;
#endif
  ~StoppedHooks() = default;
};

}  // namespace hkc::host
