// These let Python keep what a library has decoded in the machine's pixel cache.
#include <nanobind/stl/array.h>
#include <nanobind/stl/unique_ptr.h>

#include "bindings/bindings.h"
#include "bindings/gil.h"
#include "bindings/storage.h"
#include "image/codecs.h"
#include "io/folder_storage.h"
#include "store/hash.h"

namespace onecopy::bindings {
namespace {

using Description = decltype(io::EntryLabel::description);

// This holds the memory of any contiguous Python buffer.
class Borrowed {
 public:
  explicit Borrowed(nb::handle owner, int flags = PyBUF_SIMPLE) {
    check(PyObject_GetBuffer(owner.ptr(), &view_, flags));
  }
  ~Borrowed() { PyBuffer_Release(&view_); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  [[nodiscard]] std::span<uint8_t> bytes() const {
    return {static_cast<uint8_t*>(view_.buf), size_t(view_.len)};
  }

 private:
  Py_buffer view_{};
};

bool read_into(const io::CacheEntry& entry, nb::handle buffer) {
  const Borrowed out(buffer, PyBUF_WRITABLE);
  const WithoutGil released;
  return out.bytes().size() == entry.size() && entry.read(0, entry.size(), out.bytes().data());
}

void write_entry(const HeldCacheSet& held, const nb::bytes& key, io::Version version,
                 const Description& description, nb::handle buffer) {
  const Borrowed content(buffer);
  const std::string name = to_string(key);
  const WithoutGil released;
  held.set->write(name, {version, description}, content.bytes());
}

}  // namespace

void bind_pixel_cache(nb::module_& module) {
  nb::class_<io::CacheEntry>(module, "CacheEntry")
      .def_prop_ro("size", &io::CacheEntry::size)
      .def_prop_ro("version", [](const io::CacheEntry& self) { return self.label().version; })
      .def_prop_ro("description", [](const io::CacheEntry& self) { return self.label().description; })
      .def("read_into", read_into);
  module
      .def("has_entry",
           [](const HeldCacheSet& held, const nb::bytes& key) { return held.set->has(to_string(key)); })
      .def("open_entry",
           [](const HeldCacheSet& held, const nb::bytes& key) { return held.set->open(to_string(key)); })
      .def("accepts_entry", [](const HeldCacheSet& held, const nb::bytes& key,
                               uint64_t bytes) { return held.set->accepts(to_string(key), bytes); })
      .def("write_entry", write_entry)
      .def("file_version", [](const nb::bytes& path) { return io::version_of_file(to_string(path)); })
      .def("content_digest",
           [](nb::handle buffer) {
             const store::Hash128 digest = store::hash128(Borrowed(buffer).bytes());
             return to_bytes(bytes_of(digest));
           })
      .def("is_flawless_jpeg", [](nb::handle buffer) {
        const Borrowed file(buffer);
        const WithoutGil released;
        return image::is_flawless_jpeg(file.bytes());
      });
}

}  // namespace onecopy::bindings
