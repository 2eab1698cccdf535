#include "json/layout_parser.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "json/number_parser.h"
#include "json/scan.h"

namespace onecopy::json {
namespace {

using store::Encoder;
using store::Tag;
// Each function returns the end of what it read, or null. The zeros after the text stop them all.
using At = const uint8_t*;

constexpr int kMaxListDepth = 4;

// The first quote, backslash, control character or byte beyond ASCII.
At plain_text_end(At at) {
  for (;; at += 8) {
    const auto word = load<uint64_t>(at);
    const uint64_t stops = word | (word - ' ' * kEachByte) | ((word ^ '"' * kEachByte) - kEachByte) |
                           ((word ^ '\\' * kEachByte) - kEachByte);
    if (const uint64_t found = stops & 0x80 * kEachByte; found != 0) return at + std::countr_zero(found) / 8;
  }
}

At read_word(At at, std::string_view word, Tag tag, Encoder& encoder) {
  encoder.constant(tag);
  return as_text({at, word.size()}) == word ? at + word.size() : nullptr;
}

At read_list(At at, Encoder& encoder, int depth);

[[gnu::always_inline]] inline At read_value(At at, Encoder& encoder, int depth) {
  if (*at == '"') {
    const At end = plain_text_end(at + 1);
    encoder.string(as_text({at + 1, end}));
    return *end == '"' ? end + 1 : nullptr;
  }
  if (*at <= '9') return parse_number(at, encoder);
  if (*at == '[') return read_list(at, encoder, depth + 1);
  if (*at == 'f') return read_word(at, "false", Tag::kFalse, encoder);
  return *at == 't' ? read_word(at, "true", Tag::kTrue, encoder) : read_word(at, "null", Tag::kNull, encoder);
}

At read_list(At at, Encoder& encoder, int depth) {
  if (depth > kMaxListDepth) return nullptr;
  at = skip_spaces(at + 1);
  if (const At end = parse_coordinates(at, encoder)) return end;
  const size_t start = encoder.start_list();
  size_t count = 0;
  for (bool has_more = *at != ']'; has_more; ++count) {
    at = read_value(at, encoder, depth);
    if (at == nullptr) return nullptr;
    at = skip_spaces(at);
    has_more = *at == ',';
    if (has_more) at = skip_spaces(at + 1);
  }
  encoder.finish_list(start, count);
  return *at == ']' ? at + 1 : nullptr;
}

// The text before a value, or after the last one.
class Gap {
 public:
  explicit Gap(Bytes text) : text_(text) {
    std::memcpy(words_.data(), text.data(), std::min(text.size(), sizeof words_));
    std::memset(masks_.data(), 0xff, std::min(text.size(), sizeof masks_));
  }

  [[nodiscard]] At skip(At at, At limit) const {
    static_assert(sizeof words_ <= kPadding);
    uint64_t differences = 0;
    for (size_t i = 0; i < words_.size(); ++i)
      differences |= (load<uint64_t>(at + 8 * i) ^ words_[i]) & masks_[i];
    const bool is_same =
        text_.size() <= sizeof words_ ? differences == 0 : as_text({at, limit}).starts_with(as_text(text_));
    return is_same ? at + text_.size() : nullptr;
  }

 private:
  Bytes text_;
  std::array<uint64_t, 4> words_{};
  std::array<uint64_t, 4> masks_{};
};

class Layout {
 public:
  Layout(const Chunk& chunk, Encoder& encoder)
      : fields_(chunk.spec->fields), limit_(chunk.text.data() + chunk.text.size()), encoder_(encoder) {}

  At read_first(At at) {
    if (*at != '{') return nullptr;
    encoder_.start_row();
    const auto open = encoder_.start_dict();
    At gap = at;
    do {
      at = read_key(skip_spaces(at + 1));
      if (at == nullptr) return nullptr;
      members_.push_back({Gap({gap, at}), last_index_});
      gap = read_value(at, encoder_, 0);
      if (gap == nullptr) return nullptr;
      at = skip_spaces(gap);
    } while (*at == ',');
    encoder_.finish_dict(open);
    end_ = Gap({gap, at + 1});
    shape_ = encoder_.last_row_shape();
    return *at == '}' && shape_ >= 0 ? at + 1 : nullptr;
  }

  At read_next(At at) {
    encoder_.start_shaped_row(uint8_t(shape_));
    for (const Member& member : members_) {
      at = member.gap.skip(at, limit_);
      const size_t start = encoder_.size();
      if (at != nullptr) at = read_value(at, encoder_, 0);
      if (at == nullptr) return nullptr;
      if (member.index < fields_.size()) encoder_.index_value(member.index, start);
    }
    return end_.skip(at, limit_);
  }

 private:
  struct Member {
    Gap gap;
    size_t index;  // among the indexed fields, or their number
  };

  // Up to its value.
  At read_key(At at) {
    if (*at != '"') return nullptr;
    const At end = plain_text_end(at + 1);
    if (*end != '"') return nullptr;
    const std::string_view key = as_text({at + 1, end});
    encoder_.key(key);
    last_index_ = std::ranges::find(fields_, key) - fields_.begin();
    for (Member& earlier : members_) {
      if (earlier.index == last_index_) earlier.index = fields_.size();  // the last of two equal keys wins
    }
    at = skip_spaces(end + 1);
    return *at == ':' && members_.size() < Encoder::kMaxShapeKeys ? skip_spaces(at + 1) : nullptr;
  }

  const std::vector<std::string>& fields_;
  At limit_;
  Encoder& encoder_;
  std::vector<Member> members_;
  Gap end_{as_bytes("}")};
  size_t last_index_ = 0;
  int shape_ = -1;
};

}  // namespace

bool parse_by_layout(const Chunk& chunk, Encoder& encoder) {
  if (!chunk.is_delimited || chunk.child_spec || chunk.spec->kind != store::TableKind::kList) return false;
  const At last = chunk.text.data() + chunk.text.size() - 1;
  Layout layout(chunk, encoder);
  At at = layout.read_first(skip_spaces(chunk.text.data() + 1));
  while (at != nullptr) {
    at = skip_spaces(at);
    if (at >= last || *at != ',') break;
    at = layout.read_next(skip_spaces(at + 1));
  }
  return at == last && (*last == ',' || *last == ']');
}

}  // namespace onecopy::json
