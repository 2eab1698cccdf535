// Python has checked the types of the arguments. The sizes and channels, on which memory depends, are checked
// here.
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/storage.h"
#include "image/kernels.h"
#include "recording/jpeg_source.h"
#include "recording/operations.h"

namespace onecopy::bindings {
namespace {

using namespace recording;
using Pair = std::pair<int, int>;
using Triple = std::array<float, 3>;
template <typename Value>
using Flat = nb::ndarray<Value, nb::c_contig, nb::device::cpu>;

// Python holds a node through this, so that the node can count its holders.
struct Recorded {
  NodePtr node;
};

std::optional<Recorded> held(NodePtr node) {
  return node ? std::optional(Recorded{std::move(node)}) : std::nullopt;
}

void require(bool condition, const char* what) {
  if (!condition) throw nb::value_error(what);
}

Size size_of(Pair sides) {
  const Size size{sides.first, sides.second};
  require(std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= image::kMaxSide,
          "a recorded image has no such size");
  return size;
}

int checked_channels(size_t count) {
  require(count == 1 || count == 3, "a recorded image has one channel or three");
  return int(count);
}

const NodePtr& rgb(const Recorded& image) {
  require(image.node->channels() == 3, "this takes RGB");
  return image.node;
}

std::optional<Recorded> jpeg(const nb::bytes& file, Pair size, size_t channels, nb::callable decode,
                             const std::optional<std::pair<HeldCacheSet, nb::bytes>>& place) {
  const Size wanted = size_of(size);
  const int count = checked_channels(channels);
  const Bytes content(static_cast<const uint8_t*>(file.data()), file.size());
  PillowDecode fallback = [file, decode = std::move(decode), wanted, count] {
    Planes pixels = nb::cast<Recorded>(decode(file)).node->pixels();
    require(pixels.size == wanted && pixels.count == count, "Pillow decoded another image");
    return pixels;
  };
  std::optional<CachedPlanes> cached;
  if (place) cached.emplace(place->first.set, to_string(place->second));
  return held(deferred_jpeg(content, wanted, count, std::move(fallback), std::move(cached)));
}

// Calls `use` with memory in Pillow's layout, which it must not keep.
void lend(const nb::callable& use, uint8_t* memory, size_t bytes) {
  use(own(PyMemoryView_FromMemory(reinterpret_cast<char*>(memory), Py_ssize_t(bytes), PyBUF_WRITE)));
}

Recorded from_pillow(Pair sides, size_t channels, const nb::callable& write) {
  const Size size = size_of(sides);
  const size_t bytes = size.pixels() * (checked_channels(channels) == 3 ? 4 : 1);
  const auto memory = take_memory(bytes);
  lend(write, memory.get(), bytes);
  if (channels == 1) return {given({size, 1, {Plane{memory.get(), size_t(size.width), memory}}})};
  Planes planes = Planes::allocate(size, 3);
  kernels().unpack(memory.get(), planes);
  return {given(std::move(planes))};
}

void interleave(const Planes& pixels, uint8_t* out) {
  const auto join = image::kernels().join;
  const size_t width = pixels.size.width;
  for (int y = 0; y < pixels.size.height; ++y, out += width * pixels.count) {
    if (pixels.count == 1) {
      std::memcpy(out, pixels[0].row(y), width);
    } else {
      join({pixels[0].row(y), pixels[1].row(y), pixels[2].row(y)}, width, out);
    }
  }
}

void to_pillow(const Recorded& self, const nb::callable& read) {
  const Planes pixels = self.node->pixels();
  const size_t bytes = pixels.size.pixels() * (pixels.count == 3 ? 4 : 1);
  const auto memory = take_memory(bytes);
  (pixels.count == 3 ? kernels().pack : interleave)(pixels, memory.get());
  lend(read, memory.get(), bytes);
}

size_t values_in(const Recorded& image) { return image.node->size().pixels() * image.node->channels(); }

nb::object as_bytes(const Recorded& self) {
  const Planes pixels = self.node->pixels();
  nb::object out = own(PyBytes_FromStringAndSize(nullptr, Py_ssize_t(values_in(self))));
  interleave(pixels, reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(out.ptr())));
  return out;
}

Recorded merged_from(const std::vector<std::pair<Recorded, int>>& given) {
  checked_channels(given.size());
  std::vector<Channel> channels;
  for (const auto& [image, number] : given) {
    require(image.node->size() == given[0].first.node->size(), "the channels differ in size");
    require(number >= 0 && number < image.node->channels(), "there is no such channel");
    channels.push_back({image.node, number});
  }
  return {merged(channels)};
}

Recorded with_tables(const Recorded& self, const nb::bytes& levels) {
  std::vector<Table> tables(self.node->channels());
  require(levels.size() == tables.size() * sizeof(Table), "each channel needs 256 levels");
  std::memcpy(tables.data(), levels.data(), levels.size());
  return {looked_up(self.node, tables)};
}

Filter filter_of(int number) {
  require(number >= 0 && number <= int(Filter::kHamming), "there is no such filter");
  return Filter(number);
}

int checked_place(int place) {
  require(place > -4 * image::kMaxSide && place < 4 * image::kMaxSide, "the place is too far away");
  return place;
}

void bind_operations(nb::class_<Recorded>& kind) {
  kind.def_static("filled",
                  [](Pair size, size_t channels, Rgb color) {
                    return Recorded{filled(size_of(size), checked_channels(channels), color)};
                  })
      .def_static("merged", merged_from)
      .def("cropped",
           [](const Recorded& self, int left, int top, Pair size) {
             return Recorded{
                 cropped(self.node, Rect::of(size_of(size), checked_place(left), checked_place(top)))};
           })
      .def("pasted",
           [](const Recorded& self, const Recorded& piece, int left, int top) {
             require(piece.node->channels() == self.node->channels(), "the piece has other channels");
             return Recorded{pasted(self.node, piece.node, checked_place(left), checked_place(top))};
           })
      .def("mirrored", [](const Recorded& self, bool across,
                          bool down) { return Recorded{mirrored(self.node, across, down)}; })
      .def("transposed", [](const Recorded& self) { return Recorded{transposed(self.node)}; })
      .def("resized",
           [](const Recorded& self, Pair size, int filter, std::array<float, 4> box, bool is_down_first) {
             return held(resized(self.node, size_of(size), filter_of(filter), box, is_down_first));
           })
      .def("warped",
           [](const Recorded& self, Pair size, const std::vector<double>& map, int filter, Rgb outside) {
             require(map.size() == 6 || map.size() == 8, "a map has 6 or 8 numbers");
             return held(warped(self.node, size_of(size), map, filter_of(filter), outside));
           })
      .def("box_blurred", [](const Recorded& self, std::array<float, 2> radii,
                             int passes) { return held(box_blurred(self.node, radii, passes)); })
      .def("gaussian_blurred",
           [](const Recorded& self, std::array<float, 2> deviations) {
             return held(gaussian_blurred(self.node, deviations));
           })
      .def("convolved",
           [](const Recorded& self, std::array<float, 9> weights, float divisor, float offset) {
             for (float& each : weights) each /= divisor;
             return held(convolved(self.node, {weights, offset}));
           })
      .def("looked_up", with_tables)
      .def("blended",
           [](const Recorded& self, const Recorded& other, float share, bool rounds) {
             require(other.node->size() == self.node->size() && values_in(other) == values_in(self),
                     "the images differ in size");
             return held(blended(self.node, other.node, share, rounds));
           })
      .def("grey", [](const Recorded& self) { return Recorded{grey(rgb(self))}; })
      .def("hue_shifted",
           [](const Recorded& self, uint8_t shift) { return Recorded{hue_shifted(rgb(self), shift)}; });
}

template <typename Value, typename Kernel>
void scale_into(const Flat<const Value>& in, const Scaling& scaling, bool interleaves, const Flat<float>& out,
                Kernel kernel) {
  require(in.size() == out.size() && in.size() % 3 == 0, "the arrays differ in size");
  kernel(in.data(), in.size() / 3, scaling, interleaves, out.data());
}

}  // namespace

void bind_recording(nb::module_& module) {
  nb::class_<Scaling>(module, "Scaling")
      .def(nb::init<float, float, Triple, Triple>())
      .def(
          "widen",
          [](const Scaling& self, const Flat<const uint8_t>& in, bool interleaves, const Flat<float>& out) {
            scale_into(in, self, interleaves, out, kernels().widen);
          },
          nb::arg(), nb::arg(), nb::arg().noconvert())
      .def(
          "apply",
          [](const Scaling& self, const Flat<const float>& in, bool interleaves, const Flat<float>& out) {
            scale_into(in, self, interleaves, out, kernels().scale);
          },
          nb::arg(), nb::arg(), nb::arg().noconvert());
  nb::class_<Recorded> kind(module, "Recorded");
  kind.def_static("jpeg", jpeg, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("place") = nb::none())
      .def_static("from_pillow", from_pillow)
      .def_prop_ro(
          "size",
          [](const Recorded& self) { return Pair{self.node->size().width, self.node->size().height}; })
      .def_prop_ro("color", [](const Recorded& self) { return self.node->color(); })
      .def("histogram", [](const Recorded& self) { return histogram(*self.node); })
      .def("make", [](const Recorded& self) { self.node->pixels(); })
      .def("to_pillow", to_pillow)
      .def("to_bytes", as_bytes)
      .def(
          "write_bytes",
          [](const Recorded& self, const Flat<uint8_t>& out) {
            require(out.size() == values_in(self), "the array has another size");
            interleave(self.node->pixels(), out.data());
          },
          nb::arg().noconvert())
      .def(
          "write_floats",
          [](const Recorded& self, const Scaling& scaling, bool interleaves, const Flat<float>& out) {
            require(out.size() == values_in(self), "the array has another size");
            kernels().to_floats(rgb(self)->pixels(), scaling, interleaves, out.data());
          },
          nb::arg(), nb::arg(), nb::arg().noconvert());
  bind_operations(kind);
}

}  // namespace onecopy::bindings
