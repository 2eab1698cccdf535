// The hot paths of onecopy._store.edits.rows, which owns `held`: the records handed out, by row.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/edits/untouched.h"
#include "bindings/store/field_index.h"

namespace onecopy::bindings {
namespace {

using Rows = std::vector<uint32_t>;

// Borrowed, or null.
PyObject* held_record(const nb::dict& held, nb::handle row) { return PyDict_GetItem(held.ptr(), row.ptr()); }

// Calls make(row as a Python int, cursor) for each row, and lists the results.
template <typename Make>
nb::list map_rows(const Table& table, std::span<const uint32_t> rows, Make make) {
  constexpr size_t kAtOnce = 16;
  nb::list results;
  for (size_t first = 0; first < rows.size(); first += kAtOnce) {
    const auto group = rows.subspan(first, std::min(kAtOnce, rows.size() - first));
    auto cursors = table.decoder()->store()->rows(table.number(), group);
    for (size_t i = 0; i < group.size(); ++i) {
      if (table.kind() == store::TableKind::kDict) cursors[i].skip();  // the key
      results.append(make(nb::int_(group[i]), cursors[i]));
    }
  }
  return results;
}

nb::list read_records(const Table& table, const Rows& rows, const nb::dict& held) {
  return map_rows(table, rows, [&](const nb::int_& row, store::Cursor& cursor) {
    if (PyObject* record = held_record(held, row)) return nb::borrow(record);
    nb::object record = table.decoder()->decode(cursor, table.number());
    held[row] = record;
    return record;
  });
}

nb::list read_fields(const Table& table, const Rows& rows, const nb::str& field, const nb::dict& held) {
  const std::string_view name = field.c_str();
  return map_rows(table, rows, [&](const nb::int_& row, const store::Cursor& cursor) {
    PyObject* record = held_record(held, row);
    return record != nullptr ? own(PyObject_GetItem(record, field.ptr()))
                             : read_field(*table.decoder(), cursor, name);
  });
}

bool is_scalar(PyObject* value) {
  return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyBool_Check(value) || value == Py_None;
}

// The members after the first `count`, or None unless all are scalars. With `by_source`, one that
// is the very object of an earlier member is given as a tuple of that member's key.
nb::object added_members(PyObject* record, size_t count, bool by_source) {
  const auto source_of = [&](PyObject* wanted) -> PyObject* {
    // Python has one object for each small integer, so there sameness is mostly chance.
    if (!by_source || Py_REFCNT(wanted) > 8) return nullptr;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0, i = 0; i < Py_ssize_t(count) && PyDict_Next(record, &at, &key, &value) != 0;
         ++i) {
      if (value == wanted) return key;
    }
    return nullptr;
  };
  nb::dict added;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0, i = 0; PyDict_Next(record, &at, &key, &value) != 0; ++i) {
    if (i < Py_ssize_t(count)) continue;
    if (!PyUnicode_CheckExact(key) || !is_scalar(value)) return nb::none();
    PyObject* source = source_of(value);
    added[key] = source != nullptr ? nb::make_tuple(nb::handle(source)) : nb::borrow(value);
  }
  return added;
}

// Removes the records that nobody has, and that are as stored but for scalars added at their end.
// Returns the rows of those that gained nothing, and (row, record, what it gained) for the others.
nb::tuple release(const Table& table, const nb::dict& held, bool by_source) {
  nb::list untouched;
  nb::list extended;
  PyObject* row = nullptr;
  PyObject* record = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(held.ptr(), &at, &row, &record) != 0;) {
    if (Py_REFCNT(record) != 1) continue;
    store::Cursor cursor = table.stored_value(nb::cast<uint32_t>(nb::handle(row)));
    if (!PyDict_CheckExact(record)) {
      if (is_untouched(*table.decoder(), cursor, record)) untouched.append(nb::handle(row));
    } else if (const auto count = untouched_members(*table.decoder(), cursor, record)) {
      if (*count == size_t(PyDict_GET_SIZE(record))) {
        untouched.append(nb::handle(row));
      } else if (const nb::object added = added_members(record, *count, by_source); !added.is_none()) {
        extended.append(nb::make_tuple(nb::handle(row), nb::handle(record), added));
      }
    }
  }
  for (const nb::handle key : untouched) check(PyDict_DelItem(held.ptr(), key.ptr()));
  for (const nb::handle entry : extended) check(PyDict_DelItem(held.ptr(), PyTuple_GET_ITEM(entry.ptr(), 0)));
  return nb::make_tuple(untouched, extended);
}

// The keys of the values that nothing but `held` refers to.
nb::list unused_keys(const nb::dict& held) {
  nb::list keys;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(held.ptr(), &at, &key, &value) != 0;) {
    if (Py_REFCNT(value) == 1) keys.append(nb::handle(key));
  }
  return keys;
}

// Unlike listing them, this writes to no object, and so copies no page in a forked process.
size_t unused_count(const nb::dict& held) {
  size_t count = 0;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(held.ptr(), &at, nullptr, &value) != 0;) {
    if (Py_REFCNT(value) == 1) ++count;
  }
  return count;
}

nb::bytes store_content(const Table& table) {
  const Bytes content = table.decoder()->store()->bytes();
  return nb::bytes(content.data(), content.size());
}

}  // namespace

void bind_rows(nb::module_& module) {
  using namespace nb::literals;
  module.def("read_records", read_records);
  module.def("read_fields", read_fields);
  module.def("release", release);
  module.def("unused_keys", unused_keys);
  module.def("unused_count", unused_count);
  module.def("store_content", store_content);
  nb::class_<FieldColumn>(module, "FieldColumn")
      .def(nb::init<const FieldIndex&, uint32_t, std::string>())
      .def("__len__", &FieldColumn::size)
      .def("value", &FieldColumn::value)
      .def("values", &FieldColumn::values);
  module.def("field_index", [](const Table& table, std::string_view field) -> std::optional<FieldIndex> {
    const auto index = table.decoder()->store()->find_index(table.number(), field);
    if (!index) return std::nullopt;
    return FieldIndex(table, *index);
  });
  nb::class_<FieldIndex>(module, "FieldIndex")
      .def("row_count", &FieldIndex::row_count)
      .def("all_integers", &FieldIndex::all_integers)
      .def("key_count", &FieldIndex::key_count)
      .def(
          "find", [](const FieldIndex& index, nb::handle key) { return index.find(key); }, "key"_a.none())
      .def(
          "find_first",
          [](const FieldIndex& index, nb::handle key) {
            const Rows rows = index.find(key, 1);
            return rows.empty() ? std::nullopt : std::optional(rows[0]);
          },
          "key"_a.none())
      .def("find_last", &FieldIndex::find_last)
      .def("rows_missing_from", &FieldIndex::rows_missing_from)
      .def("first_rows", [](const FieldIndex& index) {
        Rows rows = index.first_rows();
        const size_t count = rows.size();
        return array_of<uint32_t>(std::move(rows), {count});
      });
}

}  // namespace onecopy::bindings
