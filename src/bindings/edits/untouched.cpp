#include "bindings/edits/untouched.h"

#include <bit>

#include "store/hex.h"

namespace onecopy::bindings {
namespace {

using store::Cursor;
using store::Tag;

bool is_float(PyObject* object, double value) {
  return PyFloat_CheckExact(object) &&
         std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(object)) == std::bit_cast<uint64_t>(value);
}

bool is_integer(PyObject* object, int64_t value) {
  int overflow = 0;
  return PyLong_CheckExact(object) && PyLong_AsLongLongAndOverflow(object, &overflow) == value &&
         overflow == 0;
}

bool is_ascii(PyObject* object, Bytes text) {
  return PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object) &&
         as_text({PyUnicode_1BYTE_DATA(object), size_t(PyUnicode_GET_LENGTH(object))}) == as_text(text);
}

bool is_sole_list(PyObject* object, size_t size) {
  return PyList_CheckExact(object) && Py_REFCNT(object) == 1 && size_t(PyList_GET_SIZE(object)) == size;
}

bool is_run(PyObject* object, const store::Run& run) {
  if (!is_sole_list(object, run.count)) return false;
  for (size_t i = 0; i < run.count; ++i) {
    PyObject* item = PyList_GET_ITEM(object, i);
    if (!(run.is_integer(i) ? is_integer(item, run.integer(i)) : is_float(item, run.real(i)))) return false;
  }
  return true;
}

std::optional<size_t> shaped_members(Decoder& decoder, Cursor& cursor, PyObject* object, int depth) {
  const nb::object keys = decoder.shape_keys(cursor.shape());
  if (!PyDict_CheckExact(object) || Py_REFCNT(object) != 1) return std::nullopt;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0, i = 0; i < PyTuple_GET_SIZE(keys.ptr()); ++i) {
    if (PyDict_Next(object, &at, &key, &value) == 0) return std::nullopt;
    PyObject* stored = PyTuple_GET_ITEM(keys.ptr(), i);
    const bool is_same_key =
        key == stored || (PyUnicode_CheckExact(key) && PyUnicode_Compare(key, stored) == 0);
    if (!is_same_key || !is_untouched(decoder, cursor, value, depth)) return std::nullopt;
  }
  return PyTuple_GET_SIZE(keys.ptr());
}

}  // namespace

bool is_untouched(Decoder& decoder, Cursor& cursor, PyObject* object, int depth) {
  const Tag tag = cursor.tag();
  if (tag >= Tag::kSmallInt) return is_integer(object, uint8_t(tag) - uint8_t(Tag::kSmallInt));
  if (store::is_run(tag)) return is_run(object, cursor.run(tag));
  if (depth > store::kMaxDepth) return false;
  switch (tag) {
    case Tag::kNull:
      return object == Py_None;
    case Tag::kFalse:
      return object == Py_False;
    case Tag::kTrue:
      return object == Py_True;
    case Tag::kInt:
      return is_integer(object, store::unzigzag(cursor.varint()));
    case Tag::kFloat:
      return is_float(object, cursor.real());
    case Tag::kString:
      return is_ascii(object, cursor.sized());
    case Tag::kHexString:
      return is_ascii(object, store::unpack_hex(cursor.take(store::kHexBytes)));
    case Tag::kShapedDict: {
      const auto count = shaped_members(decoder, cursor, object, depth + 1);
      return count && *count == size_t(PyDict_GET_SIZE(object));
    }
    case Tag::kList: {
      const size_t count = cursor.count();
      bool same = is_sole_list(object, count);
      for (size_t i = 0; same && i < count; ++i)
        same = is_untouched(decoder, cursor, PyList_GET_ITEM(object, i), depth + 1);
      return same;
    }
    default:
      return false;
  }
}

std::optional<size_t> untouched_members(Decoder& decoder, Cursor cursor, PyObject* object) {
  return cursor.tag() == Tag::kShapedDict ? shaped_members(decoder, cursor, object, 1) : std::nullopt;
}

}  // namespace onecopy::bindings
