#include "json/exact_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "json/number_parser.h"
#include "json/scan.h"
#include "json/utf8.h"
#include "os/error.h"

namespace onecopy::json {
namespace {

using store::Number;
using store::TableKind;
using store::Tag;

class Lexer {
 public:
  Lexer(Bytes text, uint64_t offset) : text_(text), offset_(offset) {}

  [[nodiscard]] size_t position() const { return at_; }
  [[nodiscard]] Bytes rest() const { return text_.subspan(at_); }
  void advance(size_t count) { at_ = std::min(at_ + count, text_.size()); }

  // The next byte that is not a space, or 0 at the end.
  uint8_t peek() {
    while (at_ < text_.size() && is_space(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : 0;
  }
  bool take(std::string_view word) {
    peek();
    const bool found = as_text(rest()).starts_with(word);
    if (found) at_ += word.size();
    return found;
  }
  [[noreturn]] void expected(const std::string& what) const { fail_expecting(offset_ + at_, what, rest()); }
  [[noreturn]] void refuse(const std::string& why) const { throw SyntaxError(offset_ + at_, why); }

  // Valid until the next string is read.
  std::string_view key() {
    if (peek() != '"') expected("a key in double quotes");
    const std::string_view text = string();
    if (!take(":")) expected("':'");
    return text;
  }

  std::string_view string() {
    const size_t start = at_++;
    decoded_.resize(0);
    while (at_ < text_.size()) {
      const uint8_t byte = text_[at_];
      if (byte == '"') {
        ++at_;
        return as_text(decoded_.bytes());
      }
      if (byte < 0x20) {
        refuse(
            "a string holds a line break or control character. Close the string, or escape the character.");
      }
      if (byte == '\\') {
        escape();
      } else {
        const size_t size = character_size();
        decoded_.append(rest().first(size));
        at_ += size;
      }
    }
    throw SyntaxError(offset_ + start,
                      "the string that starts here never ends. If the file was cut short, copy it again.");
  }

 private:
  [[nodiscard]] size_t character_size() const {
    const Bytes bytes = rest();
    if (bytes[0] < 0x80) return 1;
    const size_t size = std::countl_one(bytes[0]);
    const bool is_whole = size >= 2 && size <= std::min<size_t>(4, bytes.size()) &&
                          std::ranges::all_of(bytes.subspan(1, size - 1), is_continuation);
    const int lead = is_whole ? bytes[0] << 8 | bytes[1] : 0;
    // The shortest form only, and nothing past U+10FFFF.
    if (lead < 0xc280 || (lead >= 0xe080 && lead < 0xe0a0) || (lead >= 0xf080 && lead < 0xf090) ||
        lead >= 0xf490) {
      refuse(concat("byte 0x", std::hex, int(bytes[0]), " is not valid text here. Save the file as UTF-8."));
    }
    return size;
  }

  [[nodiscard]] std::optional<uint32_t> unicode_escape() const {
    const std::string_view text = as_text(rest());
    if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
    uint32_t code = 0;
    if (std::from_chars(&text[2], text.data() + 6, code, 16).ptr != text.data() + 6) return std::nullopt;
    return code;
  }

  void escape() {
    constexpr std::string_view kWritten = "\"\\/bfnrt";
    constexpr std::string_view kMeant = "\"\\/\b\f\n\r\t";
    if (const auto first = unicode_escape()) {
      at_ += 6;
      uint32_t code = *first;
      if (const auto low = unicode_escape(); low && is_high_surrogate(code) && is_low_surrogate(*low)) {
        code = join_surrogates(code, *low);
        at_ += 6;
      }
      uint8_t* out = decoded_.room(4);
      decoded_.extend(put_utf8(out, code) - out);
      return;
    }
    const size_t which = rest().size() < 2 ? std::string_view::npos : kWritten.find(char(rest()[1]));
    if (which == std::string_view::npos) {
      refuse(R"(a backslash starts no valid escape. In a Windows path, write \\ or / for each \.)");
    }
    decoded_.put(kMeant[which]);
    at_ += 2;
  }

  Bytes text_;
  uint64_t offset_;
  size_t at_ = 0;
  Buffer decoded_;
};

class Parser {
 public:
  Parser(const Chunk& chunk, store::Encoder& encoder)
      : chunk_(chunk), lexer_(chunk.text.bytes(), chunk.offset), encoder_(encoder) {}

  [[nodiscard]] size_t bytes_left() const { return lexer_.rest().size(); }

  void rows() {
    if (chunk_.spec->kind == TableKind::kValue) {
      encoder_.start_row();
      value(0);
      lexer_.peek();
      if (!lexer_.rest().empty()) lexer_.expected("the end of the file");
      return;
    }
    const std::string_view closer = chunk_.spec->kind == TableKind::kDict ? "}" : "]";
    const bool is_first = lexer_.peek() != ',';
    lexer_.advance(1);
    if (is_first && lexer_.take(closer)) return;
    do {
      encoder_.start_row();
      if (chunk_.spec->kind == TableKind::kDict) {
        const std::string_view key = lexer_.key();
        encoder_.index_row(store::KeyDigest::of_text(as_bytes(key)));
        encoder_.string(key);
      }
      if (chunk_.child_spec) {
        encoder_.counted(Tag::kTable, chunk_.child_table);
        return;
      }
      value(chunk_.depth);
    } while (has_more(closer) && !(chunk_.is_delimited && lexer_.rest().empty()));
  }

 private:
  bool has_more(std::string_view closer) {
    if (lexer_.take(",")) return true;
    if (!lexer_.take(closer)) lexer_.expected(concat("',' or '", closer, "'"));
    return false;
  }

  void value(int depth) {
    const uint8_t first = lexer_.peek();
    if (first == '"') {
      encoder_.string(lexer_.string());
    } else if (first != '[' && first != '{') {
      scalar();
    } else if (depth >= store::kMaxDepth) {
      lexer_.refuse(concat("lists and objects nest deeper than the limit of ", store::kMaxDepth,
                           " levels. Flatten the data."));
    } else if (lexer_.take("[")) {
      list(depth + 1);
    } else {
      lexer_.advance(1);
      dict(depth + 1);
    }
  }

  void list(int depth) {
    const size_t start = encoder_.start_list();
    size_t count = 0;
    for (bool more = !lexer_.take("]"); more; more = has_more("]")) {
      value(depth);
      ++count;
    }
    encoder_.finish_list(start, count);
  }

  void dict(int depth) {
    const auto open = encoder_.start_dict();
    for (bool more = !lexer_.take("}"); more; more = has_more("}")) {
      encoder_.key(lexer_.key());
      value(depth);
    }
    encoder_.finish_dict(open);
  }

  void scalar() {
    const uint8_t* start = lexer_.rest().data();
    if (const uint8_t* end = parse_number(start, encoder_)) return lexer_.advance(end - start);
    if (lexer_.take("null")) return encoder_.constant(Tag::kNull);
    if (lexer_.take("true")) return encoder_.constant(Tag::kTrue);
    if (lexer_.take("false")) return encoder_.constant(Tag::kFalse);
    if (lexer_.take("NaN")) return encoder_.number(Number::raw(NAN));
    if (lexer_.take("Infinity")) return encoder_.number(Number::raw(HUGE_VAL));
    if (lexer_.take("-Infinity")) return encoder_.number(Number::raw(-HUGE_VAL));
    if (std::isdigit(start[*start == '-' ? 1 : 0]) != 0) {
      lexer_.refuse(concat("an integer has more than the limit of ", kMaxIntegerDigits,
                           " digits. Write it as a string."));
    }
    lexer_.expected("a value");
  }

  const Chunk& chunk_;
  Lexer lexer_;
  store::Encoder& encoder_;
};

}  // namespace

void fail_expecting(uint64_t offset, const std::string& what, Bytes rest) {
  if (rest.empty()) {
    throw SyntaxError(offset, concat("expected ", what, ", found the end of the file. ",
                                     "If the file was cut short, copy or write it again."));
  }
  const char found = char(rest[0]);
  const char* advice = "Correct the JSON there.";
  if (offset == 0) advice = "This is not a JSON file: check the path, and unpack it if it is an archive.";
  if (found == '\'') advice = "JSON needs double quotes: write the file with json.dump, not str().";
  if (found == '/' || found == '#') advice = "JSON has no comments: remove it.";
  if (found == ']' || found == '}') advice = "Look for a comma before it, or a bracket that does not match.";
  if (found == '{' && what == "the end of the file")
    advice = "If this is JSON Lines, make one list of the lines.";
  const bool is_printable = rest[0] >= 0x20 && rest[0] < 0x7f;
  const std::string shown =
      is_printable ? concat("'", found, "'") : concat("byte 0x", std::hex, int(rest[0]));
  throw SyntaxError(offset, concat("expected ", what, ", found ", shown, ". ", advice));
}

void parse_exactly(const Chunk& chunk, store::Encoder& encoder) { Parser(chunk, encoder).rows(); }

std::optional<size_t> find_value(Bytes text, bool has_key, std::string& key) {
  Lexer lexer(text, 0);
  lexer.advance(1);
  try {
    if (has_key) key = lexer.key();
  } catch (const SyntaxError&) {
    return std::nullopt;  // reported when the chunk is parsed
  }
  if (lexer.peek() == 0) return std::nullopt;
  return lexer.position();
}

bool has_syntax_error(const Chunk& start) {
  store::Encoder discarded;
  discarded.start_block(*start.spec);
  Parser parser(start, discarded);
  try {
    parser.rows();
  } catch (const SyntaxError&) {
    return parser.bytes_left() > 16;  // closer to the end, a word or an escape may only be cut short
  }
  return false;
}

}  // namespace onecopy::json
