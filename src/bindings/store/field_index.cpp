#include "bindings/store/field_index.h"

#include <algorithm>

#include "bindings/store/from_python.h"
#include "store/value.h"

namespace onecopy::bindings {
namespace {

[[noreturn]] void raise_key_error(nb::handle key) {
  PyErr_SetObject(PyExc_KeyError, nb::make_tuple(key).ptr());
  throw nb::python_error();
}

// The hash counts too: a tensor equals its number, but a dict would not find it.
bool is_same_key(nb::handle stored, nb::handle key) {
  return nb::hash(stored) == nb::hash(key) && stored.equal(key);
}

}  // namespace

nb::object read_field(Decoder& decoder, const store::Cursor& record, std::string_view field) {
  std::optional<store::Value> found;
  store::Value(record).members({&field, 1}, {&found, 1});
  if (!found) raise_key_error(nb::str(field.data(), field.size()));
  store::Cursor cursor = found->cursor();
  return decoder.decode(cursor);
}

nb::object FieldIndex::key_of(uint32_t row) const {
  return read_field(*table_.decoder(), table_.decoder()->store()->row(table_.number(), row), index_.field());
}

std::vector<uint32_t> FieldIndex::find(nb::handle key, size_t most) const {
  if (PyObject_Hash(key.ptr()) == -1) throw nb::python_error();
  const auto digest = digest_of(key);
  if (!digest) return {};
  const bool is_exact = index_.is_exact(*digest);
  std::vector<uint32_t> found;
  for (const uint32_t row : index_.find(*digest)) {
    const bool is_proven = is_exact && (PyLong_CheckExact(key.ptr()) || !found.empty());
    if (is_proven || is_same_key(key_of(row), key)) found.push_back(row);
    if (found.size() == most || (is_exact && found.empty())) break;
  }
  return found;
}

std::vector<uint32_t> FieldIndex::find_last(nb::handle keys) const {
  std::vector<uint32_t> last;
  for (const nb::handle key : keys) {
    const std::vector<uint32_t> rows = find(key);
    if (rows.empty()) raise_key_error(key);
    last.push_back(rows.back());
  }
  return last;
}

std::vector<uint32_t> FieldIndex::first_rows() const {
  std::vector<uint32_t> firsts;
  for (size_t position = 0; position < index_.key_count(); ++position) {
    const auto rows = index_.rows_at(position);
    if (index_.all_integers() || rows.size() == 1) {
      firsts.insert(firsts.end(), rows.begin(), rows.begin() + int(!rows.empty()));
      continue;
    }
    nb::set seen;
    for (const uint32_t row : rows) {
      const nb::object key = key_of(row);
      if (seen.contains(key)) continue;
      seen.add(key);
      firsts.push_back(row);
    }
  }
  std::ranges::sort(firsts);
  return firsts;
}

std::pair<size_t, uint32_t> FieldIndex::rows_missing_from(const FieldIndex& other) const {
  std::pair<size_t, uint32_t> missing{0, UINT32_MAX};
  const auto digests = index_.digests();
  const auto others = other.index_.digests();
  for (size_t position = 0, at = 0; position < digests.size(); ++position) {
    while (at < others.size() && others[at] < digests[position]) ++at;
    if (at < others.size() && others[at] == digests[position]) {
      ++at;
      continue;
    }
    const auto rows = index_.rows_at(position);
    if (!rows.empty()) missing = {missing.first + rows.size(), std::min(missing.second, rows[0])};
  }
  return missing;
}

FieldColumn::FieldColumn(const FieldIndex& index, uint32_t row, std::string field)
    : table_(index.table_), field_(std::move(field)) {
  const nb::object key = index.key_of(row);
  if (const auto digest = digest_of(key); digest && index.index_.is_exact(*digest)) {
    in_place_ = index.index_.find(*digest);
    return;
  }
  compared_ = index.find(key);
  if (compared_.empty()) compared_.push_back(row);  // NaN is a key that nothing finds
}

nb::object FieldColumn::value(int64_t position) const {
  if (position < 0) position += int64_t(size());
  if (position < 0 || position >= int64_t(size())) throw nb::index_error("list index out of range");
  return read_field(*table_.decoder(), table_.stored_value(rows()[position]), field_);
}

nb::list FieldColumn::values(size_t start, size_t count) const {
  constexpr size_t kAtOnce = 16;
  auto wanted = rows().subspan(std::min(start, size()));
  wanted = wanted.first(std::min(count, wanted.size()));
  nb::list results;
  for (size_t first = 0; first < wanted.size(); first += kAtOnce) {
    const auto group = wanted.subspan(first, std::min(kAtOnce, wanted.size() - first));
    for (const store::Cursor& record : table_.decoder()->store()->rows(table_.number(), group)) {
      results.append(read_field(*table_.decoder(), record, field_));
    }
  }
  return results;
}

}  // namespace onecopy::bindings
