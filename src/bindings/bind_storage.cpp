#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/gil.h"
#include "bindings/python_calls.h"
#include "bindings/storage.h"
#include "bindings/store/table.h"
#include "io/archives.h"
#include "io/cached_storage.h"
#include "io/folder_storage.h"

namespace onecopy::bindings {
namespace {

// Through python/onecopy/_storage/remote.py, which lets go of the GIL while it waits.
class PythonFetcher : public io::Fetcher {
 public:
  [[nodiscard]] std::string tag(const std::string& url, const std::string& name) const override {
    std::string tag;
    run_with_gil(Fault::kStorage, [&] { tag = nb::cast<std::string>(call("tag_of", url, name)); });
    return tag;
  }

  std::string get(const std::string& url, const std::string& name, std::optional<io::Span> span,
                  Buffer& content, io::SizeCheck check_size) const override {
    std::string tag;
    run_with_gil(Fault::kStorage, [&] {
      const nb::object wanted = span ? nb::object(nb::make_tuple(span->offset, span->size)) : nb::none();
      const nb::object check = nb::cpp_function([check_size](uint64_t bytes) { check_size(bytes); });
      const nb::object answer = call("fetch", url, name, wanted, check);
      tag = nb::cast<std::string>(answer[1]);
      Py_buffer view;
      bindings::check(PyObject_GetBuffer(nb::object(answer[0]).ptr(), &view, PyBUF_SIMPLE));
      const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&view, PyBuffer_Release);
      content.resize(0);
      content.append({static_cast<const uint8_t*>(view.buf), size_t(view.len)});
    });
    return tag;
  }

 private:
  template <typename... More>
  static nb::object call(const char* function, const std::string& url, const std::string& name,
                         const More&... more) {
    try {
      return call_python(python_function("onecopy._storage.remote", function), to_bytes(as_bytes(url)),
                         to_bytes(as_bytes(name)), more...);
    } catch (const nb::python_error& error) {
      const bool is_missing = error.matches(PyExc_FileNotFoundError);
      if (!is_missing && !error.matches(python_function("onecopy._errors", "ImageError"))) throw;
      fail(is_missing ? Fault::kMissingFile : Fault::kBadImage, nb::str(error.value()).c_str());
    }
  }
};

// Its location, how it is shown, whether it is remote, its tag and its version.
using GivenShard = std::tuple<nb::bytes, nb::bytes, bool, std::string, io::Version>;

HeldStorage archives(const Table& index, const std::vector<GivenShard>& given,
                     const std::vector<nb::bytes>& prefixes, const nb::bytes& shown, size_t max_open_files) {
  const auto fetcher = std::make_shared<PythonFetcher>();
  std::vector<io::Shard> shards;
  shards.reserve(given.size());
  for (const auto& [location, name, is_remote, tag, version] : given)
    shards.push_back({to_string(location), to_string(name), is_remote ? fetcher : nullptr, tag, version});
  std::vector<std::string> names(prefixes.size());
  std::ranges::transform(prefixes, names.begin(), to_string);
  return {std::make_shared<io::ArchiveStorage>(index.decoder()->store(), std::move(shards), std::move(names),
                                               to_string(shown), max_open_files)};
}

void bind_caches(nb::module_& module) {
  module.attr("CACHE_PAGE_BYTES") = io::CacheBudget::kPageBytes;
  using Refusal = io::CacheBudget::Refusal;
  nb::enum_<Refusal>(module, "Refusal")
      .value("NONE", Refusal::kNone)
      .value("OWN_LIMIT", Refusal::kOwnLimit)
      .value("TOTAL_LIMIT", Refusal::kTotalLimit)
      .value("DISK_FULL", Refusal::kDiskFull)
      .value("CANNOT_WRITE", Refusal::kCannotWrite);
  nb::class_<HeldBudget>(module, "CacheBudget")
      .def("__init__",
           [](HeldBudget* self, const nb::bytes& root, std::set<std::string> own, uint64_t own_limit,
              uint64_t total_limit) {
             new (self) HeldBudget{
                 std::make_shared<io::CacheBudget>(to_string(root), std::move(own), own_limit, total_limit)};
           })
      .def("take_refusal", [](const HeldBudget& self) { return self.budget->take_refusal(); })
      .def("try_again", [](const HeldBudget& self) { self.budget->try_again(); });
  nb::class_<HeldCacheSet>(module, "CacheSet")
      .def("__init__", [](HeldCacheSet* self, const HeldBudget& held, const std::string& name) {
        new (self) HeldCacheSet{std::make_shared<io::CacheSet>(held.budget, name)};
      });
}

}  // namespace

void bind_storage(nb::module_& module) {
  bind_caches(module);
  module.def("locate", [](const nb::bytes& folder, const nb::bytes& name) {
    return to_bytes(as_bytes(io::locate(to_string(folder), to_string(name))));
  });
  nb::class_<HeldStorage>(module, "Storage")
      .def_static("folder",
                  [](const nb::bytes& path) {
                    return HeldStorage{std::make_shared<io::FolderStorage>(to_string(path))};
                  })
      .def_static("remote",
                  [](const nb::bytes& url, const nb::bytes& shown) {
                    return HeldStorage{std::make_shared<io::RemoteStorage>(std::make_shared<PythonFetcher>(),
                                                                           to_string(url), to_string(shown))};
                  })
      .def_static("archives", archives)
      .def("cached",
           [](const HeldStorage& self, const HeldCacheSet& cache) {
             return HeldStorage{std::make_shared<io::CachedStorage>(self.storage, cache.set)};
           })
      .def("path_of", [](const HeldStorage& self, const nb::bytes& name) {
        return to_bytes(as_bytes(self.storage->path_of(to_string(name))));
      });
}

}  // namespace onecopy::bindings
