#pragma once

#include <cstdint>

#include "os/buffer.h"
#include "store/format.h"
#include "store/varint.h"

namespace onecopy::store {

class Store;

// A packed list of numbers: item i is (base + offset i) / 10^decimals, or a plain double.
struct Run {
  Tag tag;
  size_t count;
  int width;
  int decimals;
  int64_t base;
  const uint8_t* items;
  const uint8_t* integer_bits;

  [[nodiscard]] bool is_integer(size_t i) const {
    return tag == Tag::kIntRun || (tag == Tag::kMixedRun && ((integer_bits[i / 8] >> (i % 8)) & 1) != 0);
  }
  // Reading four bytes is safe for any width: the block's row starts follow its rows.
  [[nodiscard]] int64_t scaled(size_t i) const {
    return base + int64_t(load<uint32_t>(items + i * width) & (UINT32_MAX >> (32 - 8 * width)));
  }
  [[nodiscard]] int64_t integer(size_t i) const {
    return decimals == 0 ? scaled(i) : scaled(i) / kPowersOfTen[decimals];
  }
  [[nodiscard]] double real(size_t i) const {
    return tag == Tag::kFloatRun ? load<double>(items + i * width)
                                 : double(scaled(i)) / double(kPowersOfTen[decimals]);
  }
};

// Reads encoded values in order. Leaving the bounds throws, so no file can cause a crash.
// Valid while its store lives.
class Cursor {
 public:
  explicit Cursor(Bytes bytes, const Store* store = nullptr, Bytes shapes = {})
      : at_(bytes.data()), end_(at_ + bytes.size()), store_(store), shapes_(shapes) {}

  [[nodiscard]] const Store* store() const { return store_; }
  [[nodiscard]] const uint8_t* position() const { return at_; }

  Bytes take(size_t size) {
    if (size > size_t(end_ - at_)) malformed();
    at_ += size;
    return {at_ - size, size};
  }
  uint8_t byte() { return take(1)[0]; }
  Tag tag() { return Tag(byte()); }
  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t next = byte();
      value |= uint64_t(next & 0x7f) << shift;
      if (next < 0x80) return value;
    }
    malformed();
  }
  // The length of something whose items take a byte or more each, so it is safe to allocate for.
  size_t count() {
    const uint64_t value = varint();
    if (value > size_t(end_ - at_)) malformed();
    return value;
  }
  Bytes sized() { return take(varint()); }
  double real() { return load<double>(take(sizeof(double)).data()); }
  // The row of the shape table that holds a shaped dict's keys.
  uint32_t shape() {
    const size_t at = byte() * sizeof(uint32_t);
    if (at >= shapes_.size()) malformed();
    return load<uint32_t>(&shapes_[at]);
  }
  Run run(Tag tag);
  void skip(int depth = 0);

  [[noreturn]] void malformed() const;

 private:
  const uint8_t* at_;
  const uint8_t* end_;
  const Store* store_;
  Bytes shapes_;
};

inline bool is_run(Tag tag) { return tag >= Tag::kIntRun && tag <= Tag::kFloatRun; }

inline Run Cursor::run(Tag tag) {
  Run run{tag, count(), sizeof(double), 0, 0, nullptr, nullptr};
  if (tag != Tag::kFloatRun) {
    const uint8_t layout = byte();
    run.width = layout & 0xf;
    run.decimals = layout >> 4;
    run.base = unzigzag(varint());
    if (run.width < 1 || run.width > 4 || run.decimals > kMaxDecimals || run.base > INT64_MAX / 2)
      malformed();
  }
  run.items = take(run.count * run.width).data();
  if (tag == Tag::kMixedRun) run.integer_bits = take((run.count + 7) / 8).data();
  return run;
}

}  // namespace onecopy::store
