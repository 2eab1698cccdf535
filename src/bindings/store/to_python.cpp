#include "bindings/store/to_python.h"

#include <algorithm>
#include <bit>

#include "bindings/gil.h"
#include "store/hex.h"

namespace onecopy::bindings {
namespace {

using store::Cursor;
using store::TableKind;
using store::Tag;

nb::object make_string(Bytes text) {
  uint8_t all_bits = 0;
  for (const uint8_t byte : text) all_bits |= byte;
  if (all_bits >= 0x80 || text.size() < 2) {
    return own(PyUnicode_DecodeUTF8(reinterpret_cast<const char*>(text.data()), Py_ssize_t(text.size()),
                                    "surrogatepass"));
  }
  nb::object string = own(PyUnicode_New(Py_ssize_t(text.size()), 0x7f));
  std::memcpy(PyUnicode_1BYTE_DATA(string.ptr()), text.data(), text.size());
  return string;
}

// PyFloat_FromDouble finds the interpreter's list of free floats first, which a run soon empties.
PyObject* make_float(double value) {
  auto* made = static_cast<PyFloatObject*>(PyObject_Malloc(sizeof(PyFloatObject)));
  if (made == nullptr) return PyErr_NoMemory();
  made->ob_fval = value;
#if PY_VERSION_HEX < 0x030D0000 && !defined(Py_REF_DEBUG)
  made->ob_base.ob_refcnt = 1;
  made->ob_base.ob_type = &PyFloat_Type;
  return &made->ob_base;
#else
  return PyObject_Init(&made->ob_base, &PyFloat_Type);
#endif
}

nb::object make_list(const store::Run& run) {
  nb::object list = own(PyList_New(Py_ssize_t(run.count)));
  const auto fill = [&](auto make_item) {
    for (size_t i = 0; i < run.count; ++i) PyList_SET_ITEM(list.ptr(), i, own(make_item(i)).release().ptr());
  };
  if (run.tag == Tag::kDecimalRun && run.width == 2) {
    const auto divisor = double(store::kPowersOfTen[run.decimals]);
    fill(
        [&](size_t i) { return make_float(double(run.base + load<uint16_t>(run.items + 2 * i)) / divisor); });
  } else {
    fill([&](size_t i) {
      return run.is_integer(i) ? PyLong_FromLongLong(run.integer(i)) : make_float(run.real(i));
    });
  }
  return list;
}

nb::object call_helper(const char* name, const nb::tuple& arguments) {
  const nb::object values =
      own(or_sleep_until_exit([] { return PyImport_ImportModule("onecopy._store.values"); }));
  const nb::object helper = values.attr(name);
  return own(or_sleep_until_exit([&] { return PyObject_CallObject(helper.ptr(), arguments.ptr()); }));
}

}  // namespace

Decoder::Decoder(std::shared_ptr<const store::Store> store)
    : store_(std::move(store)),
      shapes_(std::bit_ceil(std::clamp<size_t>(store_->row_count(store::kShapeTable), 1, 1024))) {}

nb::object Decoder::decode(Cursor& cursor, uint64_t table) {
  return blaming_the_store([&] { return value(cursor, {&table, 0}); });
}

nb::object Decoder::decode_without(Cursor cursor, uint64_t table, const nb::str& key) {
  if (Cursor(cursor).tag() != Tag::kShapedDict) {
    nb::object whole = decode(cursor, table);
    if (PyDict_Check(whole.ptr())) whole.attr("pop")(key, nb::none());
    return whole;
  }
  cursor.tag();
  return blaming_the_store([&]() -> nb::object {
    const nb::object names = shape_keys(cursor.shape());
    nb::dict members;
    for (const nb::handle name : nb::borrow<nb::tuple>(names)) {
      if (name.equal(key)) {
        cursor.skip();
      } else {
        members[name] = value(cursor, {&table, 1});
      }
    }
    return members;
  });
}

nb::object Decoder::decode_table(uint64_t table) {
  return blaming_the_store([&] { return this->table(table, {&table, 0}); });
}

// What Python refuses to make, such as a list as a key, we never wrote. Only a pickle has errors of its own.
template <typename Decode>
nb::object Decoder::blaming_the_store(Decode decode) {
  try {
    return decode();
  } catch (const nb::python_error& error) {
    const bool is_of_the_process = error.matches(PyExc_MemoryError) || error.matches(PyExc_ImportError) ||
                                   error.matches(PyExc_RecursionError) || !error.matches(PyExc_Exception);
    if (is_of_the_process || store_->has_pickles()) throw;
    store_->damaged(concat("a value is malformed (", nb::type_name(error.type()).c_str(), ")"));
  }
}

nb::object Decoder::value(Cursor& cursor, Place place) {
  const Tag tag = cursor.tag();
  if (tag >= Tag::kSmallInt) return own(PyLong_FromLong(uint8_t(tag) - uint8_t(Tag::kSmallInt)));
  switch (tag) {
    case Tag::kNull:
      return nb::none();
    case Tag::kFalse:
    case Tag::kTrue:
      return nb::bool_(tag == Tag::kTrue);
    case Tag::kInt:
      return own(PyLong_FromLongLong(store::unzigzag(cursor.varint())));
    case Tag::kBigInt:
      return own(PyLong_FromString(std::string(as_text(cursor.sized())).c_str(), nullptr, 0));
    case Tag::kFloat:
      return own(PyFloat_FromDouble(cursor.real()));
    case Tag::kString:
      return make_string(cursor.sized());
    case Tag::kHexString:
      return make_string(store::unpack_hex(cursor.take(store::kHexBytes)));
    case Tag::kBytes:
      return to_bytes(cursor.sized());
    case Tag::kIntRun:
    case Tag::kDecimalRun:
    case Tag::kMixedRun:
    case Tag::kFloatRun:
      return make_list(cursor.run(tag));
    case Tag::kPickle:
      // The flag is what open() checks, so a file must not get a pickle past it.
      if (!store_->has_pickles()) cursor.malformed();
      return call_helper("load_pickle", nb::make_tuple(to_bytes(cursor.sized())));
    default:
      if (++place.depth > store::kMaxDepth) cursor.malformed();
      return container(tag, cursor, place);
  }
}

nb::object Decoder::container(Tag tag, Cursor& cursor, Place place) {
  switch (tag) {
    case Tag::kShapedDict:
      return shaped_dict(cursor, place);
    case Tag::kList:
      return list(cursor, cursor.count(), place);
    case Tag::kTuple:
      return own(PyList_AsTuple(list(cursor, cursor.count(), place).ptr()));
    case Tag::kSet:
      return own(PySet_New(list(cursor, cursor.count(), place).ptr()));
    case Tag::kFrozenSet:
      return own(PyFrozenSet_New(list(cursor, cursor.count(), place).ptr()));
    case Tag::kArray:
      return call_helper("decode_array", nb::tuple(list(cursor, cursor.count(), place)));
    case Tag::kArrayScalar:
      return call_helper("decode_scalar", nb::tuple(list(cursor, cursor.count(), place)));
    case Tag::kDict: {
      nb::dict dict;
      for (const nb::handle key : list(cursor, cursor.count(), place)) dict[key] = value(cursor, place);
      return dict;
    }
    case Tag::kTable: {
      const uint64_t child = cursor.varint();
      if (child <= *place.last_table) cursor.malformed();
      return table(*place.last_table = child, place);
    }
    default:
      cursor.malformed();
  }
}

nb::object Decoder::list(Cursor& cursor, size_t count, Place place) {
  nb::object list = own(PyList_New(Py_ssize_t(count)));
  for (size_t i = 0; i < count; ++i) PyList_SET_ITEM(list.ptr(), i, value(cursor, place).release().ptr());
  return list;
}

const Decoder::Shape& Decoder::shape(uint32_t number) {
  Shape& slot = shapes_[number & (shapes_.size() - 1)];
  if (slot.number == number && slot.keys) return slot;
  Cursor cursor = store_->shape_keys(number);
  nb::list keys;
  nb::dict prototype;
  for (size_t left = cursor.count(); left > 0; --left) {
    if (cursor.tag() != Tag::kString) cursor.malformed();
    const nb::object key = make_string(cursor.sized());
    keys.append(key);
    prototype[key] = nb::none();
  }
  slot = {number, own(PyList_AsTuple(keys.ptr())), prototype};
  return slot;
}

nb::object Decoder::shaped_dict(Cursor& cursor, Place place) {
  const Shape found = shape(cursor.shape());  // a copy: a nested dict may take the slot
  nb::object dict = own(PyDict_Copy(found.prototype.ptr()));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(found.keys.ptr()); ++i) {
    check(PyDict_SetItem(dict.ptr(), PyTuple_GET_ITEM(found.keys.ptr(), i), value(cursor, place).ptr()));
  }
  return dict;
}

nb::object Decoder::table(uint64_t number, Place place) {
  const TableKind kind = store_->kind(number);
  nb::list items;
  nb::dict members;
  for (size_t row = 0; row < store_->row_count(number); ++row) {
    Cursor cursor = store_->row(number, row);
    nb::object first = value(cursor, place);
    if (kind == TableKind::kValue) return first;
    if (kind == TableKind::kList) {
      items.append(first);
    } else {
      members[first] = value(cursor, place);
    }
  }
  return kind == TableKind::kDict ? nb::object(members) : nb::object(items);
}

}  // namespace onecopy::bindings
