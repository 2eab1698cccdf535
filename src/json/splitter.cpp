#include "json/splitter.h"

#include <algorithm>
#include <cstring>

#include "json/exact_parser.h"
#include "os/error.h"

namespace onecopy::json {

using store::TableKind;
using store::TableSpec;

Splitter::Splitter(TextSource& source, const IndexedLists& indexed, size_t chunk_bytes, uint32_t root_table)
    : source_(source), indexed_(indexed), chunk_bytes_(chunk_bytes), next_table_(root_table + 1) {
  if (!drop_spaces()) fail_expecting(offset_, "a value", {});
  const std::string top_level;
  root_ = spec_for(held()[0], &top_level);
  open_.push_back({root_table, root_});
}

std::shared_ptr<const TableSpec> Splitter::spec_for(uint8_t bracket, const std::string* name) const {
  auto spec = std::make_shared<TableSpec>();
  spec->kind = TableKind::kValue;
  if (bracket == '[') spec->kind = TableKind::kList;
  if (bracket == '{') spec->kind = TableKind::kDict;
  if (name != nullptr && bracket == '[' && indexed_.contains(*name)) spec->fields = indexed_.at(*name);
  return spec;
}

// Holds `size` bytes or more. False if the text ends first.
bool Splitter::fill(size_t size) {
  if (held().size() >= size) return true;
  if (start_ != 0) {
    std::memmove(window_.data(), held().data(), held().size());
    window_.resize(held().size());
    start_ = 0;
  }
  while (window_.size() < size) {
    const size_t wanted = std::max<size_t>(size - window_.size(), 16);
    const size_t count = source_.read({window_.room(wanted + kPadding), wanted});
    window_.extend(count);
    std::memset(window_.room(kPadding), 0, kPadding);
    if (count == 0) return false;
  }
  return true;
}

void Splitter::drop(size_t count) {
  start_ += count;
  offset_ += count;
}

// False if nothing else is left.
bool Splitter::drop_spaces() {
  do {
    drop(std::ranges::find_if_not(held(), is_space) - held().begin());
    if (!held().empty()) return true;
    fill(chunk_bytes_);
  } while (!held().empty());
  return false;
}

bool Splitter::is_root_object() const { return open_.size() == 1 && root_->kind == TableKind::kDict; }

uint8_t Splitter::closing_bracket() const { return open_.back().spec->kind == TableKind::kDict ? '}' : ']'; }

Chunk Splitter::copy(size_t size, bool is_delimited) const {
  Chunk chunk;
  chunk.table = open_.back().number;
  chunk.spec = open_.back().spec;
  chunk.depth = int(open_.size());
  chunk.offset = offset_;
  chunk.is_delimited = is_delimited;
  chunk.text.room(size + kPadding);
  chunk.text.append(held().first(size));
  std::memset(chunk.text.room(kPadding), 0, kPadding);
  return chunk;
}

// Takes `size` bytes, leaving the last of them to begin the next chunk too.
Chunk Splitter::cut(size_t size, bool is_delimited) {
  Chunk chunk = copy(size, is_delimited);
  drop(size - 1);
  finished_ = !is_delimited;
  return chunk;
}

Chunk Splitter::cut_items(Boundary boundary) {
  at_closing_bracket_ = boundary.kind == Boundary::kClose;
  return cut(boundary.position + 2, boundary.kind != Boundary::kTooDeep);
}

// If the next item is a container that begins within `size` bytes, makes it a table.
std::optional<Chunk> Splitter::open_child(size_t size, bool only_if_indexed) {
  if (!open_.back().spec->fields.empty()) return {};  // a record must be whole to be indexed
  const Bytes text = held().first(size);
  std::string key;
  const auto start = find_value(text, open_.back().spec->kind == TableKind::kDict, key);
  if (!start || (text[*start] != '[' && text[*start] != '{') || open_.size() >= store::kMaxDepth) return {};
  if (only_if_indexed && !indexed_.contains(key)) return {};
  const OpenTable child{next_table_++, spec_for(text[*start], is_root_object() ? &key : nullptr)};
  Chunk chunk = cut(*start + 1, true);
  chunk.child_table = child.number;
  chunk.child_spec = child.spec;
  open_.push_back(child);
  return chunk;
}

// Steps over closing brackets, up to the next comma of an open table or the end of the text.
void Splitter::close_tables() {
  while (at_closing_bracket_) {
    open_.pop_back();
    drop(1);
    const bool has_more = drop_spaces();
    fill(16);  // enough to quote in a message
    if (open_.empty()) {
      if (has_more) fail_expecting(offset_, "the end of the file", held());
      finished_ = true;
      return;
    }
    at_closing_bracket_ = has_more && held()[0] == closing_bracket();
    if (!at_closing_bracket_ && !(has_more && held()[0] == ',')) {
      fail_expecting(offset_, concat("',' or '", closing_bracket(), "'"), held());
    }
  }
}

std::optional<Chunk> Splitter::next() {
  if (!finished_) close_tables();
  if (finished_) return std::nullopt;
  const bool by_member = is_root_object() && !indexed_.empty();
  for (size_t size = chunk_bytes_;; size *= 2) {
    const bool has_more = fill(size);
    const size_t visible = std::min(size, held().size());
    if (root_->kind != TableKind::kValue) {
      if (by_member) {
        if (auto chunk = open_child(visible, true)) return chunk;
      }
      const int depth_left = store::kMaxDepth - int(open_.size());
      const Boundary boundary = find_boundary(held().subspan(1, visible - 1), depth_left, by_member);
      if (boundary.kind != Boundary::kNone) return cut_items(boundary);
      if (has_more) {
        if (auto chunk = open_child(visible, false)) return chunk;
      }
    }
    if (!has_more) return cut(visible, false);
    // Text that is already wrong must not be gathered until the limit. Looking is slow, so it has an end.
    constexpr size_t kMaxLook = size_t{16} << 20;
    if (size > chunk_bytes_ && size <= kMaxLook && has_syntax_error(copy(visible, false)))
      return cut(visible, false);
    if (size >= kMaxItemBytes) {
      throw SyntaxError(offset_,
                        "one record or string here is longer than the limit of 1 GiB. Keep such "
                        "data in a file of its own.");
    }
  }
}

}  // namespace onecopy::json
