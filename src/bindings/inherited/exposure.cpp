#include "bindings/inherited/exposure.h"

#include <algorithm>
#include <vector>

#include "bindings/inherited/kinds.h"

namespace onecopy::bindings::inherited {
namespace {

constexpr size_t kRecordsSampled = 32;
constexpr size_t kPartsSampled = 16;
constexpr int kVisitsPerRecord = 400;
constexpr size_t kMaxReferentsListed = 256;
constexpr size_t kPageBytes = 4096;
constexpr size_t kCollectorBytes = 16;

using Share = double Exposure::*;

// What lies beside an object's reference count. Tables and array data have pages of their own.
size_t header_bytes(PyObject* object) {
  size_t size = Py_TYPE(object)->tp_basicsize + (PyType_IS_GC(Py_TYPE(object)) ? kCollectorBytes : 0);
  if (PyUnicode_CheckExact(object)) size = sizeof(PyASCIIObject) + PyUnicode_GET_LENGTH(object);
  if (PyBytes_Check(object) || PyTuple_Check(object)) size += Py_SIZE(object) * Py_TYPE(object)->tp_itemsize;
  return std::clamp<size_t>(size, 32, kPageBytes);
}

// Calls `visit(part, weight)` for up to `count` parts, whose weights add up to the number of all parts.
template <typename Visit>
void sample_parts(PyObject* object, size_t count, const Visit& visit) {
  std::vector<PyObject*> listed;
  std::span<PyObject*> parts;
  size_t total = 0;
  if (PyList_Check(object) || PyTuple_Check(object)) {
    parts = items_of(object);
    total = parts.size();
  } else if (PyDict_Check(object)) {
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0;
         listed.size() < kMaxReferentsListed && PyDict_Next(object, &at, nullptr, &value) != 0;)
      listed.push_back(value);
    parts = listed;
    total = PyDict_GET_SIZE(object);
  } else if (PyObject_IS_GC(object) != 0 && !PyType_Check(object) && !PyModule_Check(object) &&
             !PyFunction_Check(object)) {
    const auto note = [](PyObject* part, void* into) {
      auto& found = *static_cast<std::vector<PyObject*>*>(into);
      found.push_back(part);
      return int(found.size() == kMaxReferentsListed);
    };
    listed.reserve(kMaxReferentsListed);
    Py_TYPE(object)->tp_traverse(object, note, &listed);
    parts = listed;
    total = parts.size();
  }
  count = std::min(count, parts.size());
  for (size_t i = 0; i < count; ++i) {
    // One from each stretch, at a varying offset, in case the records alternate.
    const size_t offset = i * 7 % (parts.size() / count);
    if (PyObject* part = parts[i * parts.size() / count + offset]) visit(part, double(total) / double(count));
  }
}

struct ExposureMeter {
  void add(PyObject* object, double weight, Place place, Share share) {
    if (Py_REFCNT(object) > kMaxReferences || place.depth > kMaxRecordDepth) return;
    if (share == &Exposure::avoidable && kind_of(object, place) == Kind::kReal)
      share = place.shares(object) ? &Exposure::aliased : &Exposure::foreign;
    if (place.depth > 0) weight /= double(Py_REFCNT(object));  // so that a part counts once in all
    exposure.*share += weight * double(header_bytes(object));
    // A large record is sampled ever more thinly, and in the end no further.
    const size_t count = --visits_left > 0 ? kPartsSampled : size_t(visits_left > -kVisitsPerRecord);
    sample_parts(object, count, [&](PyObject* part, double times) {
      add(part, weight * times, place.inside(object), share);
    });
  }

  Exposure exposure;
  int visits_left = 0;
};

}  // namespace

Exposure measure_exposure(PyObject* container) {
  ExposureMeter meter;
  sample_parts(container, kRecordsSampled, [&](PyObject* record, double times) {
    meter.visits_left = kVisitsPerRecord;
    meter.add(record, times, {}, &Exposure::avoidable);
  });
  return meter.exposure;
}

}  // namespace onecopy::bindings::inherited
