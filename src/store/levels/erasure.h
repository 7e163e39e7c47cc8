// The Reed-Solomon code, computed by ISA-L. A stripe has `data` symbols and then `parities` more, and any
// `data` of them give the rest. The first parity is the XOR of the data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hkc::store {

struct Code {
  uint32_t data = 0;
  uint32_t parities = 0;
  std::vector<uint32_t> known;  // `data` symbols, by their numbers in the stripe.
  std::vector<uint32_t> wanted;
};

class Coder {
 public:
  // Known symbols that are not `present` are all zeros, and get no buffer. fail()s without ISA-L.
  Coder(const Code& code, const std::vector<bool>& present);

  // `buffers` are the present symbols and then the wanted ones. They and `size` are multiples of 64.
  void apply(size_t size, char** buffers);

 private:
  int columns_ = 0;
  int rows_ = 0;
  bool is_xor_ = false;
  std::vector<unsigned char> tables_;
};

}  // namespace hkc::store
