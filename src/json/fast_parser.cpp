#include "json/fast_parser.h"

// Its development checks hold a smaller depth than ours, which the splitter has already enforced.
#define SIMDJSON_DEVELOPMENT_CHECKS 0
#include <simdjson.h>

#include <utility>

#include "json/number_parser.h"
#include "json/scan.h"

namespace onecopy::json {
namespace {

namespace ondemand = simdjson::ondemand;
using store::Encoder;
using store::Tag;

static_assert(kPadding >= simdjson::SIMDJSON_PADDING);

bool ends_token(uint8_t byte) { return byte == ',' || byte == ']' || byte == '}' || is_space(byte); }

bool encode_word(const uint8_t* text, std::string_view word, Tag tag, Encoder& encoder) {
  encoder.constant(tag);
  return as_text({text, word.size()}) == word && ends_token(text[word.size()]);
}

bool encode_other(ondemand::value value, const uint8_t* text, Encoder& encoder);

// Numbers skip simdjson's own parser, which would make doubles of what is stored as digits.
[[gnu::always_inline]] inline bool encode(ondemand::value value, Encoder& encoder) {
  const auto* text = reinterpret_cast<const uint8_t*>(value.raw_json_token().data());
  if (*text < '-' || *text > '9') return encode_other(value, text, encoder);
  const uint8_t* end = parse_number(text, encoder);
  return end != nullptr && ends_token(*end);
}

// Calls start_item before each item is encoded.
template <typename StartItem>
bool encode_items(ondemand::array array, Encoder& encoder, StartItem start_item) {
  for (auto result : array) {
    ondemand::value item;
    start_item();
    if (std::move(result).get(item) != simdjson::SUCCESS || !encode(item, encoder)) return false;
  }
  return true;
}

template <typename StartMember>
bool encode_members(ondemand::object object, Encoder& encoder, StartMember start_member) {
  for (auto result : object) {
    ondemand::field member;
    std::string_view key;
    if (std::move(result).get(member) != simdjson::SUCCESS) return false;
    if (member.unescaped_key().get(key) != simdjson::SUCCESS) return false;
    start_member(key);
    if (!encode(member.value(), encoder)) return false;
  }
  return true;
}

bool encode_list(ondemand::value value, Encoder& encoder) {
  ondemand::array array;
  if (value.get_array().get(array) != simdjson::SUCCESS) return false;
  const size_t start = encoder.start_list();
  size_t count = 0;
  if (!encode_items(array, encoder, [&] { ++count; })) return false;
  encoder.finish_list(start, count);
  return true;
}

bool encode_dict(ondemand::value value, Encoder& encoder) {
  ondemand::object object;
  if (value.get_object().get(object) != simdjson::SUCCESS) return false;
  const auto open = encoder.start_dict();
  if (!encode_members(object, encoder, [&](std::string_view key) { encoder.key(key); })) return false;
  encoder.finish_dict(open);
  return true;
}

bool encode_other(ondemand::value value, const uint8_t* text, Encoder& encoder) {
  switch (*text) {
    case '[':
      return encode_list(value, encoder);
    case '{':
      return encode_dict(value, encoder);
    case 't':
      return encode_word(text, "true", Tag::kTrue, encoder);
    case 'f':
      return encode_word(text, "false", Tag::kFalse, encoder);
    case 'n':
      return encode_word(text, "null", Tag::kNull, encoder);
    default: {
      std::string_view string;
      if (value.get_string().get(string) != simdjson::SUCCESS) return false;
      encoder.string(string);
      return true;
    }
  }
}

bool encode_rows(ondemand::parser& parser, Bytes text, Encoder& encoder) {
  ondemand::document document;
  if (parser.iterate(text.data(), text.size(), text.size() + kPadding).get(document) != simdjson::SUCCESS) {
    return false;
  }
  if (text[0] == '[') {
    ondemand::array array;
    return document.get_array().get(array) == simdjson::SUCCESS &&
           encode_items(array, encoder, [&] { encoder.start_row(); });
  }
  ondemand::object object;
  return document.get_object().get(object) == simdjson::SUCCESS &&
         encode_members(object, encoder, [&](std::string_view key) {
           encoder.start_row();
           encoder.index_row(store::KeyDigest::of_text(as_bytes(key)));
           encoder.string(key);
         });
}

}  // namespace

struct FastParser::State {
  ondemand::parser parser;
};

FastParser::FastParser() : state_(std::make_unique<State>()) {}
FastParser::~FastParser() = default;

bool FastParser::parse(Chunk& chunk, Encoder& encoder) {
  if (!chunk.is_delimited || chunk.child_spec) return false;
  // Commas at either end become brackets for a moment, which makes a document of the chunk.
  const bool is_dict = chunk.spec->kind == store::TableKind::kDict;
  uint8_t& first = chunk.text.data()[0];
  uint8_t& last = chunk.text.data()[chunk.text.size() - 1];
  const uint8_t old_first = std::exchange(first, is_dict ? '{' : '[');
  const uint8_t old_last = last == ',' ? std::exchange(last, is_dict ? '}' : ']') : last;
  const bool parsed = encode_rows(state_->parser, chunk.text.bytes(), encoder);
  first = old_first;
  last = old_last;
  // With no rows, one of those commas may be a stray one.
  return parsed && encoder.rows() > 0;
}

}  // namespace onecopy::json
