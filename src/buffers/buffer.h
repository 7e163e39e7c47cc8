// A protected buffer, in whatever kind of memory it lies.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "src/driver/driver.h"
#include "src/image/reader.h"
#include "src/image/writer.h"
#include "src/lossy/array.h"

namespace hkc::buffers {

struct Span {
  void* start = nullptr;
  size_t size = 0;
  std::optional<lossy::Array> lossy;  // If it need not be stored exactly.
};

// For the length of one snapshot or recovery. All of it fail()s on an error.
class Buffer {
 public:
  // Finds out what memory it is, and checks that all of it is there.
  Buffer(std::string name, const Span& span);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  const std::string& name() const { return name_; }
  size_t size() const { return span_.size; }
  const std::optional<lossy::Array>& lossy() const { return span_.lossy; }
  bool on_device() const { return context_ != nullptr; }
  void check_writable() const;

  // Both first wait for all work in the buffer's context. `staging` is for device memory.
  void save(image::Writer& writer, std::vector<char>& staging) const;
  void load(const image::Reader& reader, std::vector<char>& staging) const;

 private:
  bool find_on_device();
  void check_on_host(int protection) const;
  void copy_out(size_t offset, size_t size, char* to) const;
  void copy_in(size_t offset, size_t size, const char* from) const;
  // The copies need this around them.
  template <class Copies>
  void while_at_rest(Copies copies) const;
  template <class Step>
  void in_pieces(std::vector<char>& staging, Step step) const;

  std::string name_;
  Span span_;
  CUcontext context_ = nullptr;  // Null for host memory.
  CUdevice retained_ = CU_DEVICE_INVALID;
};

// Waits for the calling thread's context, if it has one: its copies may be using host buffers.
void finish_current_work();

}  // namespace hkc::buffers
