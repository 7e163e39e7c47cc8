#include "src/store/levels/erasure.h"

#include <dlfcn.h>
#include <isa-l/erasure_code.h>
#include <isa-l/raid.h>

#include <algorithm>
#include <cstring>

#include "src/base/directory.h"
#include "src/base/error.h"

namespace hkc::store {
namespace {

using Row = std::vector<unsigned char>;

// Distributions ship ISA-L only as a shared library, and jobs without parity must start without it.
void* load_isal() {
  void* bundled = dlopen((install_prefix() + "/lib/hkc/libisal.so.2").c_str(), RTLD_NOW);
  return bundled ? bundled : dlopen("libisal.so.2", RTLD_NOW);
}

struct Isal {
  void* library = load_isal();
  decltype(&gf_mul) multiply = find<decltype(gf_mul)>("gf_mul");
  decltype(&gf_inv) invert = find<decltype(gf_inv)>("gf_inv");
  decltype(&gf_invert_matrix) invert_matrix = find<decltype(gf_invert_matrix)>("gf_invert_matrix");
  decltype(&ec_init_tables) init_tables = find<decltype(ec_init_tables)>("ec_init_tables");
  decltype(&ec_encode_data) encode = find<decltype(ec_encode_data)>("ec_encode_data");
  decltype(&xor_gen) encode_xor = find<decltype(xor_gen)>("xor_gen");

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = library ? dlsym(library, name) : nullptr;
    if (!symbol) {
      fail(error("parity needs ISA-L, and libisal.so.2 can't be loaded")
               .advise("install libisal2 or isa-l on every node, or add its folder to LD_LIBRARY_PATH"));
    }
    return reinterpret_cast<Function*>(symbol);
  }
};

const Isal& isal() {
  static const Isal loaded;
  return loaded;
}

// How a symbol follows from the data; part of the format of parity files. The parities' rows are a Cauchy
// matrix, whose columns are scaled to make the first row all ones. Scaling leaves every square part
// invertible.
Row generator_row(uint32_t data, uint32_t symbol) {
  Row row(data);
  for (uint32_t column = 0; column < data; ++column) {
    row[column] =
        symbol < data ? symbol == column : isal().multiply(isal().invert(symbol ^ column), data ^ column);
  }
  return row;
}

}  // namespace

Coder::Coder(const Code& code, const std::vector<bool>& present)
    : columns_(std::ranges::count(present, true)), rows_(code.wanted.size()) {
  Row known;
  for (const uint32_t symbol : code.known)
    std::ranges::copy(generator_row(code.data, symbol), back_inserter(known));
  Row to_data(known.size());
  if (isal().invert_matrix(known.data(), to_data.data(), code.data) != 0)
    fail(error("these parity symbols do not determine the data"));
  Row matrix;
  for (const uint32_t symbol : code.wanted) {
    const Row row = generator_row(code.data, symbol);
    for (uint32_t column = 0; column < code.data; ++column) {
      unsigned char sum = 0;
      for (uint32_t i = 0; i < code.data; ++i)
        sum ^= isal().multiply(row[i], to_data[i * code.data + column]);
      if (present[column]) matrix.push_back(sum);
    }
  }
  is_xor_ = rows_ == 1 && columns_ >= 2 && std::ranges::count(matrix, 1) == columns_;
  tables_.resize(32 * matrix.size());
  if (columns_ > 0) isal().init_tables(columns_, rows_, matrix.data(), tables_.data());
}

void Coder::apply(size_t size, char** buffers) {
  auto** bytes = reinterpret_cast<unsigned char**>(buffers);
  if (columns_ == 0) {
    for (int row = 0; row < rows_; ++row) std::memset(buffers[row], 0, size);
  } else if (!is_xor_ || isal().encode_xor(columns_ + 1, size, reinterpret_cast<void**>(buffers)) != 0) {
    isal().encode(size, columns_, rows_, tables_.data(), bytes, bytes + columns_);
  }
}

}  // namespace hkc::store
