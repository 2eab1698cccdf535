#include "json/scan.h"

#include <bit>

#include "os/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "json/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onecopy::json::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Bit i says whether (byte i | ignored) is `wanted`, for 64 bytes.
HWY_INLINE uint64_t matches(const uint8_t* bytes, uint8_t wanted, uint8_t ignored = 0) {
  const hn::CappedTag<uint8_t, 64> d;
  uint64_t all = 0;
  for (size_t i = 0; i < 64; i += hn::Lanes(d)) {
    uint64_t bits = 0;
    const auto found = hn::Eq(hn::Or(hn::LoadU(d, bytes + i), hn::Set(d, ignored)), hn::Set(d, wanted));
    hn::StoreMaskBits(d, found, reinterpret_cast<uint8_t*>(&bits));
    all |= bits << i;
  }
  return all;
}

// Tells which bytes are inside strings, 64 at a time.
//   text     a"b\"c"d
//   quotes   .1....1.   without the escaped one
//   inside   .11111..   each bit is the parity of the quotes up to it
class StringTracker {
 public:
  HWY_INLINE uint64_t inside(const uint8_t* bytes) {
    uint64_t escaped = first_is_escaped_;
    first_is_escaped_ = 0;
    for (uint64_t slashes = matches(bytes, '\\') & ~escaped; slashes != 0;) {
      const uint64_t slash = slashes & -slashes;
      escaped |= slash << 1;
      first_is_escaped_ = slash >> 63;
      slashes &= ~(slash | slash << 1);
    }
    uint64_t parity = matches(bytes, '"') & ~escaped;
    for (int shift = 1; shift < 64; shift *= 2) parity ^= parity << shift;
    parity ^= carried_;
    carried_ = uint64_t(int64_t(parity) >> 63);
    return parity;
  }

 private:
  uint64_t first_is_escaped_ = 0;
  uint64_t carried_ = 0;
};

Boundary scan(Bytes text, int depth_left, bool first_comma) {
  Boundary best;
  StringTracker strings;
  int depth = 0;
  for (size_t at = 0; at < text.size(); at += 64) {
    const uint8_t* bytes = text.data() + at;
    uint64_t outside = ~strings.inside(bytes);
    if (text.size() - at < 64) outside &= (uint64_t{1} << (text.size() - at)) - 1;
    // Square and curly brackets differ in one bit.
    const uint64_t opens = matches(bytes, '{', 0x20) & outside;
    const uint64_t closes = matches(bytes, '}', 0x20) & outside;
    if (depth > std::popcount(closes) && depth + std::popcount(opens) <= depth_left) {
      depth += std::popcount(opens) - std::popcount(closes);
      continue;
    }
    uint64_t commas = matches(bytes, ',') & outside;
    for (uint64_t brackets = opens | closes;; brackets &= brackets - 1) {
      const uint64_t bracket = brackets & -brackets;
      if (const uint64_t before = commas & (bracket - 1); depth == 0 && before != 0) {
        if (first_comma) return {Boundary::kComma, at + std::countr_zero(before)};
        best = {Boundary::kComma, at + 63 - std::countl_zero(before)};
      }
      if (bracket == 0) break;
      commas &= ~(bracket - 1);
      depth += (opens & bracket) != 0 ? 1 : -1;
      if (depth < 0) return {Boundary::kClose, at + std::countr_zero(bracket)};
      if (depth > depth_left) return {Boundary::kTooDeep, at + std::countr_zero(bracket)};
    }
  }
  return best;
}

}  // namespace onecopy::json::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onecopy::json {

HWY_EXPORT(scan);

Boundary find_boundary(Bytes text, int depth_left, bool first_comma) {
  return HWY_DYNAMIC_DISPATCH(scan)(text, depth_left, first_comma);
}

}  // namespace onecopy::json
#endif
