#include "bindings/store/from_python.h"

#include <cmath>
#include <vector>

#include "bindings/gil.h"
#include "store/encoder.h"
#include "store/writer.h"

namespace onecopy::bindings {
namespace {

using store::KeyDigest;
using store::Number;
using store::Tag;

// A str as UTF-8. PyUnicode_AsUTF8 would leave a second copy inside the caller's string.
class Utf8 {
 public:
  explicit Utf8(PyObject* string) {
    if (PyUnicode_IS_ASCII(string)) {
      bytes_ = {PyUnicode_1BYTE_DATA(string), size_t(PyUnicode_GET_LENGTH(string))};
    } else {
      encoded_ = own(PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass"));
      bytes_ = content_of(encoded_.ptr());
    }
  }
  [[nodiscard]] Bytes bytes() const { return bytes_; }

  static Bytes content_of(PyObject* bytes) {
    return as_bytes({PyBytes_AS_STRING(bytes), size_t(PyBytes_GET_SIZE(bytes))});
  }

 private:
  nb::object encoded_;
  Bytes bytes_;
};

// Only exact types are encoded natively: a subclass goes to pickle, which brings it back as it was.
class ValueWriter {
 public:
  explicit ValueWriter(store::Encoder& encoder) : encoder_(encoder) {}

  void write(nb::handle value, int depth) {
    PyObject* object = value.ptr();
    if (PyFloat_CheckExact(object)) return encoder_.number(Number::from_double(PyFloat_AS_DOUBLE(object)));
    if (PyLong_CheckExact(object)) return integer(object);
    if (PyUnicode_CheckExact(object)) return sized(Tag::kString, Utf8(object).bytes());
    if (object == Py_None) return encoder_.constant(Tag::kNull);
    if (PyBool_Check(object)) return encoder_.constant(object == Py_True ? Tag::kTrue : Tag::kFalse);
    if (PyBytes_CheckExact(object)) return sized(Tag::kBytes, Utf8::content_of(object));
    if (++depth > store::kMaxDepth) {
      fail(Fault::kBadInput, "it contains itself, or nests deeper than the limit of ", store::kMaxDepth,
           " levels. Flatten it, or refer to other records by id");
    }
    check_size(0);
    const nb::object held = nb::borrow(value);  // pickling runs code that could drop it
    if (PyList_CheckExact(object)) return list(object, depth);
    if (PyDict_CheckExact(object)) return dict(object, depth);
    if (PyTuple_CheckExact(object)) return sequence(Tag::kTuple, held, depth);
    if (PyAnySet_CheckExact(object)) return set(held, depth);
    other(held, depth);
  }

 private:
  void check_size(size_t added) const {
    if (encoder_.size() + added > store::kMaxRowBytes) {
      fail(Fault::kBadInput, "it is larger than the limit of 2 GiB for one record. Split it");
    }
  }

  void sized(Tag tag, Bytes content) {
    check_size(content.size());
    encoder_.sized(tag, content);
  }

  void integer(PyObject* object) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return encoder_.number(Number::integer(value));
    // In hexadecimal, because Python refuses to write very long integers in decimal.
    sized(Tag::kBigInt, Utf8(own(PyNumber_ToBase(object, 16)).ptr()).bytes());
  }

  void list(PyObject* object, int depth) {
    const size_t start = encoder_.start_list();
    Py_ssize_t count = 0;
    for (; count < PyList_GET_SIZE(object); ++count) write(PyList_GET_ITEM(object, count), depth);
    encoder_.finish_list(start, count);
    check_size(0);
  }

  void dict(PyObject* object, int depth) {
    const auto open = encoder_.start_dict();
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &key, &value) != 0;) {
      const nb::object held = nb::borrow(value);
      const size_t start = encoder_.size();
      write(key, depth);
      encoder_.key_from(start);
      write(held, depth);
    }
    encoder_.finish_dict(open);
  }

  void sequence(Tag tag, const nb::object& tuple, int depth) {
    encoder_.counted(tag, nb::len(tuple));
    for (const nb::handle item : tuple) write(item, depth);
  }

  void set(const nb::object& items, int depth) {
    encoder_.counted(PyFrozenSet_CheckExact(items.ptr()) ? Tag::kFrozenSet : Tag::kSet, nb::len(items));
    std::vector<size_t> starts;
    for (const nb::handle item : items) {
      starts.push_back(encoder_.size());
      write(item, depth);
    }
    encoder_.sort_values(starts);
  }

  void other(const nb::object& value, int depth) {
    if (!encode_value_) encode_value_ = nb::module_::import_("onecopy._store.values").attr("encode_value");
    const nb::object parts = call_python(encode_value_, value);
    if (PyBytes_CheckExact(parts.ptr())) return sized(Tag::kPickle, Utf8::content_of(parts.ptr()));
    sequence(nb::len(parts) == 2 ? Tag::kArrayScalar : Tag::kArray, parts, depth);
  }

  store::Encoder& encoder_;
  nb::object encode_value_;
};

KeyDigest digest_of_integer(nb::handle integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return KeyDigest::of_integer(value);
  const double nearest = PyLong_AsDouble(integer.ptr());
  if (PyErr_Occurred() == nullptr) return {KeyDigest::of_float(nearest).bits, false};
  PyErr_Clear();
  return {KeyDigest::of_float(HUGE_VAL).bits, false};
}

std::optional<KeyDigest> digest_of_tuple(nb::handle tuple, int depth);

std::optional<KeyDigest> digest_at(nb::handle key, int depth) {
  PyObject* object = key.ptr();
  if (PyLong_Check(object)) return digest_of_integer(key);
  if (PyUnicode_Check(object)) return KeyDigest::of_text(Utf8(object).bytes());
  if (PyBytes_Check(object)) return KeyDigest::of_text(Utf8::content_of(object));
  if (object == Py_None) return KeyDigest::of_other();
  if (PyTuple_Check(object)) return digest_of_tuple(key, depth + 1);
  // What equals a number must be found as that number: NumPy's scalars, Decimal, Fraction.
  if (PyNumber_Check(object) == 0) return std::nullopt;
  if (const nb::object whole = nb::steal(PyNumber_Index(object))) return digest_of_integer(whole);
  PyErr_Clear();
  if (const nb::object real = nb::steal(PyNumber_Float(object))) {
    const KeyDigest digest = KeyDigest::of_float(PyFloat_AS_DOUBLE(real.ptr()));
    return KeyDigest{digest.bits, digest.is_integer && real.equal(key)};
  }
  PyErr_Clear();
  return std::nullopt;
}

std::optional<KeyDigest> digest_of_tuple(nb::handle tuple, int depth) {
  if (depth > store::kMaxDepth) return std::nullopt;
  KeyDigest digest = KeyDigest::of_other();
  for (const nb::handle item : tuple) {
    const auto next = digest_at(item, depth);
    if (!next) return std::nullopt;
    digest = digest.followed_by(*next);
  }
  return digest;
}

void write_row(nb::handle item, bool is_dict, store::Encoder& encoder, ValueWriter& values) {
  encoder.start_row();
  if (!is_dict) return values.write(item, 0);
  const nb::object key = item[0];
  const auto digest = digest_of(key);
  if (!digest) {
    fail(Fault::kBadInput, "its key is a ", nb::inst_name(key).c_str(),
         ". Use strings, numbers, bytes, None or tuples of them as keys");
  }
  encoder.index_row(*digest);
  values.write(key, 0);
  values.write(nb::object(item[1]), 0);
}

// Null after the last.
nb::object next_of(nb::handle iterator) {
  PyObject* item = or_sleep_until_exit([&] { return PyIter_Next(iterator.ptr()); });
  if (item == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::steal(item);
}

[[noreturn]] void refuse_row(nb::handle item, size_t row, bool is_dict, nb::handle cause) {
  nb::module_::import_("onecopy._store.values")
      .attr("refuse_record")(is_dict ? nb::object(item[0]) : nb::int_(row),
                             is_dict ? nb::object(item[1]) : nb::borrow(item), cause);
  throw std::logic_error("refuse_record returned");
}

}  // namespace

std::optional<KeyDigest> digest_of(nb::handle key) { return digest_at(key, 0); }

void write_store(const File& target, nb::handle items, const store::TableSpec& spec) {
  const bool is_dict = spec.kind == store::TableKind::kDict;
  store::Writer writer(target);
  const uint32_t table = writer.add_table(spec);
  store::Encoder encoder;
  ValueWriter values(encoder);
  encoder.start_block(spec);
  size_t row = 0;
  const nb::object remaining = own(or_sleep_until_exit([&] { return PyObject_GetIter(items.ptr()); }));
  while (const nb::object item = next_of(remaining)) {
    try {
      write_row(item, is_dict, encoder, values);
    } catch (const Error& error) {
      refuse_row(item, row, is_dict, to_exception(error));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      refuse_row(item, row, is_dict, error.value());
    }
    ++row;
    if (encoder.size() < store::kBlockBytes) continue;
    check(PyErr_CheckSignals());
    writer.append(table, encoder.finish_block());
    encoder.start_block(spec);
  }
  writer.append(table, encoder.finish_block());
  const WithoutGil released;
  writer.finish();
}

}  // namespace onecopy::bindings
