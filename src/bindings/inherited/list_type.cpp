#include "bindings/inherited/list_type.h"

#include <algorithm>

#include "bindings/inherited/lender.h"

namespace onecopy::bindings::inherited {
namespace {

// A longer slice is a shard that the program keeps, and copies would cost more than the pages do.
constexpr Py_ssize_t kMaxLentSlice = 256;

// Static types, like `list`, so that their instances hold no reference to them.
PyTypeObject metatype{};
PyTypeObject list_type{};
PyTypeObject iterator_type{};

PyObject* real_list_type() { return reinterpret_cast<PyObject*>(&PyList_Type); }

PyObject* seen_as(PyObject* type) {
  return type == reinterpret_cast<PyObject*>(&list_type) ? real_list_type() : type;
}

void ready(PyTypeObject& type, const char* name) {
  Py_SET_REFCNT(reinterpret_cast<PyObject*>(&type), 1);
  type.tp_name = name;
  type.tp_flags |= Py_TPFLAGS_DEFAULT;
  check(PyType_Ready(&type));
}

// The type equals `list` and hashes like it, so tables keyed by type find it: copy's, YAML's, torch's.
void ready_metatype() {
  static PyMethodDef methods[] = {
      {"__instancecheck__", [](PyObject*, PyObject* object) { return PyBool_FromLong(PyList_Check(object)); },
       METH_O, nullptr},
      {}};
  metatype.tp_base = &PyType_Type;
  metatype.tp_methods = methods;
  metatype.tp_hash = [](PyObject*) { return PyObject_Hash(real_list_type()); };
  metatype.tp_richcompare = [](PyObject* self, PyObject* other, int operation) {
    if (operation != Py_EQ && operation != Py_NE) return Py_NewRef(Py_NotImplemented);
    return PyBool_FromLong((seen_as(self) == seen_as(other)) == (operation == Py_EQ));
  };
  ready(metatype, "type");
}

struct Iterator {
  PyObject head;
  PyObject* list;  // null once exhausted
  Py_ssize_t index;
};

Iterator& iterator_of(PyObject* self) { return *reinterpret_cast<Iterator*>(self); }

PyObject* next_item(PyObject* self) {
  Iterator& iterator = iterator_of(self);
  if (iterator.list != nullptr && iterator.index < PyList_GET_SIZE(iterator.list))
    return lender().read(iterator.list, iterator.index++);
  Py_CLEAR(iterator.list);
  return nullptr;
}

// Calls a method of a real list iterator at the same position.
PyObject* ask_real_iterator(PyObject* self, const char* method) {
  const Iterator& iterator = iterator_of(self);
  const nb::object list = iterator.list != nullptr ? nb::borrow(iterator.list) : nb::steal(PyList_New(0));
  const nb::object real = nb::steal(list.is_valid() ? PyList_Type.tp_iter(list.ptr()) : nullptr);
  if (!real.is_valid() ||
      !nb::steal(PyObject_CallMethod(real.ptr(), "__setstate__", "n", iterator.index)).is_valid())
    return nullptr;
  return PyObject_CallMethod(real.ptr(), method, nullptr);
}

PyObject* set_position(PyObject* self, PyObject* state) {
  const Py_ssize_t index = PyLong_AsSsize_t(state);
  if (index == -1 && PyErr_Occurred() != nullptr) return nullptr;
  Iterator& iterator = iterator_of(self);
  if (iterator.list != nullptr)
    iterator.index = std::clamp<Py_ssize_t>(index, 0, PyList_GET_SIZE(iterator.list));
  Py_RETURN_NONE;
}

void ready_iterator_type() {
  static PyMethodDef methods[] = {
      {"__length_hint__",
       [](PyObject* self, PyObject*) { return ask_real_iterator(self, "__length_hint__"); }, METH_NOARGS,
       nullptr},
      {"__reduce__", [](PyObject* self, PyObject*) { return ask_real_iterator(self, "__reduce__"); },
       METH_NOARGS, nullptr},
      {"__setstate__", set_position, METH_O, nullptr},
      {}};
  iterator_type.tp_basicsize = sizeof(Iterator);
  iterator_type.tp_flags = Py_TPFLAGS_HAVE_GC;
  iterator_type.tp_methods = methods;
  iterator_type.tp_iter = PyObject_SelfIter;
  iterator_type.tp_iternext = next_item;
  iterator_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(iterator_of(self).list);
    return 0;
  };
  iterator_type.tp_dealloc = [](PyObject* self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(iterator_of(self).list);
    PyObject_GC_Del(self);
  };
  ready(iterator_type, "list_iterator");
}

PyObject* iterate(PyObject* list) {
  PyObject* iterator = PyType_GenericAlloc(&iterator_type, 0);
  if (iterator != nullptr) iterator_of(iterator).list = Py_NewRef(list);
  return iterator;
}

PyObject* item_at(PyObject* list, Py_ssize_t index) {
  if (index < 0 || index >= PyList_GET_SIZE(list)) return PyList_Type.tp_as_sequence->sq_item(list, index);
  return lender().read(list, index);
}

PyObject* slice_of(PyObject* list, PyObject* slice) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return nullptr;
  // Made first, since allocating may collect, and a finalizer may resize the list.
  nb::object items = nb::steal(PyList_New(0));
  if (!items.is_valid()) return nullptr;
  const Py_ssize_t count = PySlice_AdjustIndices(PyList_GET_SIZE(list), &start, &stop, step);
  if (count > kMaxLentSlice) lender().note_slice(list, count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    const Py_ssize_t index = start + i * step;
    const nb::object item = count > kMaxLentSlice ? nb::borrow(PyList_GET_ITEM(list, index))
                                                  : nb::steal(lender().read(list, index));
    if (PyList_Append(items.ptr(), item.ptr()) < 0) return nullptr;
  }
  return items.release().ptr();
}

PyObject* subscript(PyObject* list, PyObject* key) {
  if (PySlice_Check(key)) return slice_of(list, key);
  if (PyIndex_Check(key) == 0) return PyList_Type.tp_as_mapping->mp_subscript(list, key);
  const Py_ssize_t index = PyNumber_AsSsize_t(key, PyExc_IndexError);
  if (index == -1 && PyErr_Occurred() != nullptr) return nullptr;
  return item_at(list, index < 0 ? index + PyList_GET_SIZE(list) : index);
}

int assign(PyObject* list, PyObject* key, PyObject* value) {
  if (value != nullptr && PyLong_CheckExact(key)) {
    const Py_ssize_t index = PyNumber_AsSsize_t(key, nullptr);
    lender().note_assignment(list, index < 0 ? index + PyList_GET_SIZE(list) : index);
  }
  return PyList_Type.tp_as_mapping->mp_ass_subscript(list, key, value);
}

PyObject* reduce_to_list(PyObject* list, PyObject* /*protocol*/) {
  return Py_BuildValue("O()ON", real_list_type(), Py_None, PyList_Type.tp_iter(list));
}

void ready_list_type() {
  static PySequenceMethods sequence{};
  static PyMappingMethods mapping{nullptr, subscript, assign};
  static PyMethodDef methods[] = {{"__reduce_ex__", reduce_to_list, METH_O, nullptr}, {}};
  static PyGetSetDef attributes[] = {
      {"__class__", [](PyObject*, void*) { return Py_NewRef(real_list_type()); }, nullptr, nullptr, nullptr},
      {}};
  sequence.sq_item = item_at;
  Py_SET_TYPE(reinterpret_cast<PyObject*>(&list_type), &metatype);
  list_type.tp_base = &PyList_Type;
  list_type.tp_doc = PyList_Type.tp_doc;
  list_type.tp_as_sequence = &sequence;
  list_type.tp_as_mapping = &mapping;
  list_type.tp_methods = methods;
  list_type.tp_getset = attributes;
  list_type.tp_iter = iterate;
  list_type.tp_new = [](PyTypeObject*, PyObject* arguments, PyObject* keywords) {
    return PyObject_Call(real_list_type(), arguments, keywords);
  };
  list_type.tp_dealloc = [](PyObject* list) {
    lender().release(list);
    PyList_Type.tp_dealloc(list);
  };
  ready(list_type, "list");
}

}  // namespace

PyTypeObject* lending_list_type() {
  if (PyType_HasFeature(&list_type, Py_TPFLAGS_READY) == 0) {
    ready_metatype();
    ready_iterator_type();
    ready_list_type();
  }
  return &list_type;
}

}  // namespace onecopy::bindings::inherited
