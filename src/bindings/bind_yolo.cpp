#include <algorithm>
#include <chrono>
#include <vector>

#include "bindings/gil.h"
#include "yolo/importer.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;

std::vector<std::string> strings_of(const nb::iterable& items) {
  std::vector<std::string> strings;
  for (const nb::handle item : items) strings.push_back(to_string(nb::cast<nb::bytes>(item)));
  return strings;
}

// Threads that Ctrl-C stops. Call it with the GIL, and use them without.
yolo::Threads interruptible_threads(int count) {
  using Clock = std::chrono::steady_clock;
  // Another Python thread may be slow to give up the GIL, so it is not taken for every task.
  auto poll = [thread = PyThreadState_Get(), due = Clock::now()]() mutable {
    if (Clock::now() < due) return;
    const WithGil held(thread);
    check(PyErr_CheckSignals());
    due = Clock::now() + std::chrono::milliseconds(50);
  };
  return {.count = std::max(count, 1), .poll = poll};
}

yolo::Listing list_yolo_samples(const nb::iterable& folders, const nb::iterable& files,
                                const nb::iterable& extensions, const nb::callable& label_folder_of,
                                int thread_count) {
  PyThreadState* const thread = PyThreadState_Get();
  const auto ask = [&](const std::string& folder) {
    const WithGil held(thread);
    return to_string(nb::cast<nb::bytes>(call_python(label_folder_of, to_bytes(as_bytes(folder)))));
  };
  const yolo::ImageSources sources{strings_of(folders), strings_of(files), strings_of(extensions), ask};
  const yolo::Threads threads = interruptible_threads(thread_count);
  const WithoutGil released;
  return yolo::list_samples(sources, threads);
}

nb::tuple fingerprint(const yolo::Listing& listing, int thread_count) {
  const yolo::Threads threads = interruptible_threads(thread_count);
  yolo::Fingerprint found{};
  {
    const WithoutGil released;
    found = yolo::fingerprint_of(listing, threads);
  }
  return nb::make_tuple(to_bytes(found.digest), found.last_change);
}

void write_samples(const yolo::Listing& listing, int descriptor, const nb::bytes& name,
                   const nb::bytes& image_folder, size_t keypoints, bool has_visibility, bool applies_exif,
                   int thread_count, const nb::callable& on_progress) {
  const File target(descriptor, to_string(name));
  PyThreadState* const thread = PyThreadState_Get();
  const auto report = [&](size_t samples) {
    const WithGil held(thread);
    call_python(on_progress, nb::int_(samples));
  };
  const yolo::ImportOptions options{.image_folder = to_string(image_folder),
                                    .keypoints = {keypoints, has_visibility ? size_t{3} : size_t{2}},
                                    .applies_exif = applies_exif,
                                    .on_progress = report};
  const yolo::Threads threads = interruptible_threads(thread_count);
  const WithoutGil released;
  yolo::import_samples(listing, target, options, threads);
}

nb::list unpaired_labels(const yolo::Listing& listing) {
  nb::list paths;
  for (const std::string& path : listing.unpaired_labels) paths.append(to_bytes(as_bytes(path)));
  return paths;
}

// An empty name stands for every folder, on every drive.
bool has_labels_under(const yolo::Listing& listing, const nb::bytes& folder) {
  const std::string prefix = folder.size() == 0 ? "" : to_string(folder) + "/";
  return std::ranges::any_of(listing.samples, [&](const yolo::Sample& sample) {
    return !sample.label.empty() && sample.image.starts_with(prefix);
  });
}

}  // namespace

void bind_yolo(nb::module_& module) {
  module.attr("MAX_CLASSES") = yolo::kMaxClasses;
  nb::class_<yolo::Listing>(module, "YoloListing")
      .def("__len__", [](const yolo::Listing& listing) { return listing.samples.size(); })
      .def("has_labels_under", has_labels_under)
      .def("unpaired_labels", unpaired_labels)
      .def("fingerprint", fingerprint, "threads"_a)
      .def("write_store", write_samples, "descriptor"_a, "name"_a, "image_folder"_a, "keypoints"_a,
           "has_visibility"_a, "applies_exif"_a, "threads"_a, "on_progress"_a);
  module.def("list_yolo_samples", list_yolo_samples, "folders"_a, "files"_a, "extensions"_a,
             "label_folder_of"_a, "threads"_a);
}

}  // namespace onecopy::bindings
