#include "bindings/inherited/arrays.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace onecopy::bindings::inherited {
namespace {

// The leading fields of NumPy's structs, which its ABI fixes.
struct Dtype {
  PyObject head;
  PyTypeObject* scalar_type;
  char codes[4];
  int number;
  int item_size_in_numpy1;  // NumPy 2 has 64 bits of flags here
  Py_ssize_t item_size_in_numpy2;
};

struct Array {
  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* base;
  Dtype* dtype;
  int flags;
  PyObject* weak_references;
};

constexpr int kContiguous = 0x1 | 0x2;  // in C's order or Fortran's
constexpr int kOwnsData = 0x4;
constexpr int kOrdinaryFlags = kContiguous | kOwnsData | 0x100 | 0x400;  // aligned, writeable
constexpr int kObjectDtype = 17;
constexpr int kVoidDtype = 20;
constexpr int kLastPlainDtype = 23;
// Reading a larger one writes to its header only, which is little beside its data.
constexpr size_t kMaxArrayBytes = 16 << 10;

struct {
  unsigned abi = 0;
  PyTypeObject* array_type = nullptr;
  PyObject* (*new_array)(PyTypeObject*, Dtype*, int, const Py_ssize_t*, const Py_ssize_t*, void*, int,
                         PyObject*) = nullptr;
  int (*set_base)(PyObject*, PyObject*) = nullptr;
} numpy;

Array& fields(PyObject* array) { return *reinterpret_cast<Array*>(array); }

// All the memory of an array that owns it, or of the bytes that an unpickled array lies in.
std::span<char> memory_of(PyObject* owner) {
  if (PyBytes_CheckExact(owner)) return {PyBytes_AS_STRING(owner), size_t(PyBytes_GET_SIZE(owner))};
  return {fields(owner).data, array_bytes(owner)};
}

Py_ssize_t offset_in_base(const Array& view) { return view.data - memory_of(view.base).data(); }

bool can_copy_base(const Array& view) {
  if (Py_REFCNT(view.base) != 1) return false;
  const bool is_owner = is_array(view.base) && fields(view.base).base == nullptr && can_copy_array(view.base);
  if (!is_owner && !PyBytes_CheckExact(view.base)) return false;
  const size_t size = memory_of(view.base).size();
  return size <= kMaxArrayBytes && size_t(offset_in_base(view)) < size;
}

nb::object array_like(const Array& model, char* data) {
  Py_INCREF(&model.dtype->head);  // the call takes it over
  nb::object array = own(numpy.new_array(numpy.array_type, model.dtype, model.rank, model.shape,
                                         model.strides, data, 0, nullptr));
  fields(array.ptr()).flags = model.flags;
  // NumPy sets those of an empty array to zero.
  std::copy_n(model.strides, model.rank, fields(array.ptr()).strides);
  return array;
}

nb::object copy_owner(PyObject* owner) {
  const std::span<char> memory = memory_of(owner);
  // Bytes that are made empty and then filled are never one of the interpreter's shared ones.
  nb::object copy = is_array(owner) ? array_like(fields(owner), nullptr)
                                    : own(PyBytes_FromStringAndSize(nullptr, Py_ssize_t(memory.size())));
  std::ranges::copy(memory, memory_of(copy.ptr()).data());
  return copy;
}

bool hold_same_bytes(PyObject* first, PyObject* second) {
  const std::span<char> memory = memory_of(first);
  const std::span<char> other = memory_of(second);
  return memory.size() == other.size() && std::memcmp(memory.data(), other.data(), memory.size()) == 0;
}

}  // namespace

void use_numpy(nb::handle api) {
  void** table = static_cast<void**>(PyCapsule_GetPointer(api.ptr(), nullptr));
  if (table == nullptr) throw nb::python_error();
  numpy.abi = reinterpret_cast<unsigned (*)()>(table[0])() >> 24;
  if (numpy.abi != 1 && numpy.abi != 2) return;
  numpy.array_type = static_cast<PyTypeObject*>(table[2]);
  numpy.new_array = reinterpret_cast<decltype(numpy.new_array)>(table[94]);
  numpy.set_base = reinterpret_cast<decltype(numpy.set_base)>(table[282]);
}

bool is_array(PyObject* object) { return Py_TYPE(object) == numpy.array_type; }

size_t array_bytes(PyObject* object) {
  const Array& array = fields(object);
  size_t size = numpy.abi == 1 ? array.dtype->item_size_in_numpy1 : array.dtype->item_size_in_numpy2;
  for (int axis = 0; axis < array.rank; ++axis) size *= array.shape[axis];
  return size;
}

bool can_copy_array(PyObject* object) {
  const Array& array = fields(object);
  const int dtype = array.dtype->number;
  if (dtype < 0 || dtype > kLastPlainDtype || dtype == kObjectDtype || dtype == kVoidDtype) return false;
  if (array.weak_references != nullptr || (array.flags & ~kOrdinaryFlags) != 0) return false;
  const bool owns_data = (array.flags & kOwnsData) != 0;
  if (array.base != nullptr) return !owns_data && can_copy_base(array);
  return owns_data && (array.flags & kContiguous) != 0 && array_bytes(object) <= kMaxArrayBytes;
}

nb::object copy_array(PyObject* object) {
  const Array& array = fields(object);
  if (array.base == nullptr) return copy_owner(object);
  nb::object base = copy_owner(array.base);
  nb::object view = array_like(array, memory_of(base.ptr()).data() + offset_in_base(array));
  check(numpy.set_base(view.ptr(), base.release().ptr()));
  return view;
}

bool arrays_are_same(PyObject* first, PyObject* second) {
  const Array& one = fields(first);
  const Array& other = fields(second);
  if (one.dtype != other.dtype || one.rank != other.rank || one.flags != other.flags ||
      !std::equal(one.shape, one.shape + one.rank, other.shape) ||
      !std::equal(one.strides, one.strides + one.rank, other.strides)) {
    return false;
  }
  if (one.base == nullptr) return hold_same_bytes(first, second);
  if (Py_TYPE(one.base) != Py_TYPE(other.base) || offset_in_base(one) != offset_in_base(other)) return false;
  return is_array(one.base) ? arrays_are_same(one.base, other.base) : hold_same_bytes(one.base, other.base);
}

}  // namespace onecopy::bindings::inherited
