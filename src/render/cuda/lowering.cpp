#include "render/cuda/lowering.h"

#include <cstring>

#include "image/paint.h"
#include "image/resize.h"

namespace onecopy::cuda {

using image::Rect;
using image::Rgb;
using image::Size;
using image::Surface;
using image::Target;
using image::View;

namespace {

Writing writing_of(const Target& target) {
  Writing writing{};
  writing.format = target.format;
  writing.size = {target.size.width, target.size.height};
  writing.picture = image::bounds_of(target.picture);
  writing.fill = target.converted_fill();
  writing.hsv = target.hsv.value_or(image::HsvShift{});
  writing.distortion = target.distortion.value_or(image::Distortion{});
  writing.has_hsv = target.hsv.has_value();
  writing.has_distortion = target.distortion.has_value();
  writing.is_upside_down = target.is_upside_down;
  return writing;
}

// In any format a target has as many bytes as this.
Surface all_of(const Target& target) {
  const Size size{target.padded.width * int(target.format.depth), target.padded.height};
  return {target.data, size, size_t(size.width) * 3};
}

uint32_t variant_of(const image::Format& format, std::initializer_list<bool> flags) {
  uint32_t variant = uint32_t(format.depth) << 2 | (format.channels_last ? 2 : 0) | (format.bgr ? 1 : 0);
  for (const bool flag : flags) variant = variant << 1 | (flag ? 1 : 0);
  return variant;
}

}  // namespace

class Lowering::Tables {
 public:
  explicit Tables(size_t details_size) : end_(details_size) {}

  // The items must last until they are staged.
  template <typename Item>
  Table<Item> add(std::span<const Item> items) {
    const size_t start = aligned(end_, alignof(std::max_align_t));
    end_ = start + items.size_bytes();
    if (!items.empty()) parts_.emplace_back(start, std::as_bytes(items));
    return {uint32_t(start)};
  }

  Taps add(const image::Filter& filter, bool needs_floats) {
    return {add<int>(filter.first),
            add<int>(filter.counts),
            add<uint16_t>(filter.fixed_weights),
            add<int32_t>(filter.cubic_weights),
            needs_floats ? add<float>(filter.weights) : Table<float>{},
            filter.taps};
  }

  [[nodiscard]] size_t end() const { return end_; }
  void copy_to(uint8_t* details) const {
    for (const auto& [start, bytes] : parts_) std::memcpy(details + start, bytes.data(), bytes.size());
  }

 private:
  size_t end_;
  std::vector<std::pair<size_t, std::span<const std::byte>>> parts_;
};

template <typename Details>
const uint8_t* Lowering::staged(const Details& details, const Tables* tables) {
  Staged place = staging_.take(tables != nullptr ? tables->end() : sizeof details);
  std::memcpy(place.host(), &details, sizeof details);
  if (tables != nullptr) tables->copy_to(place.host());
  return program_.add(std::move(place));
}

Surface Lowering::scratch(Size size, int channels) {
  return {program_.add_scratch(size.pixels() * channels), size, size_t(size.width) * channels, channels};
}

Surface Lowering::room(pipeline::Scratch&, Size size, int channels) { return scratch(size, channels); }

View Lowering::from_host(const View& pixels) {
  const size_t extent = (pixels.size.height - 1) * pixels.stride + pixels.row_bytes();
  if (Staged there = staging_.pool().find(pixels.data, extent); there.chunk)
    return {program_.add(std::move(there)), pixels.size, pixels.stride, pixels.channels};
  Staged place = staging_.take(pixels.size.pixels() * pixels.channels);
  image::copy(pixels, {place.host(), pixels.size, pixels.row_bytes(), pixels.channels});
  return {program_.add(std::move(place)), pixels.size, pixels.row_bytes(), pixels.channels};
}

std::shared_ptr<image::Image> Lowering::source_image(const std::shared_ptr<image::Image>&) {
  return staging_.new_image();
}

std::shared_ptr<pipeline::LateImage> Lowering::takes(pipeline::ImageFile& file) {
  return takes_ ? takes_(file) : nullptr;
}

View Lowering::whole(const std::shared_ptr<pipeline::LateImage>& image) {
  return {program_.add(image), image->size(), size_t(image->size().width) * 3};
}

void Lowering::paint(const Surface& out, Rgb color) { in_place(Kind::kPaint, out, color); }

void Lowering::copy(const View& source, const Surface& out) {
  program_.add(Kind::kCopy, out.size, {out, source}, nullptr);
}

void Lowering::copy_where(const View& source, const View& mask, const Surface& out) {
  program_.add(Kind::kCopyWhere, out.size, {out, source, mask}, nullptr);
}

void Lowering::repeat_edges(const Surface& out, Rect inner) {
  if (inner.size() != out.size) in_place(Kind::kRepeatEdges, out, image::bounds_of(inner));
}

void Lowering::pick(const View& source, std::span<const int> columns, std::span<const int> rows, Rgb fill,
                    const Surface& out) {
  Tables tables(sizeof(Picking));
  const Picking picking{tables.add(columns), tables.add(rows), fill};
  program_.add(Kind::kPick, out.size, {out, source}, staged(picking, &tables));
}

void Lowering::transpose(const View& source, const Surface& out) {
  program_.add(Kind::kTranspose, out.size, {out, source}, nullptr);
}

void Lowering::blend(const Surface& pixels, const View& other, int weight, bool rounds) {
  program_.add(Kind::kBlend, pixels.size, {pixels, other},
               staged(Blending{uint16_t(weight), image::blend_bias(rounds)}));
}

void Lowering::warp(const image::Warp& warp, const View& pixels, Rect region, const Surface& out) {
  const Rect footprint = warp.footprint(region);
  const Rect source = Rect::of(warp.source);
  const bool is_nearest = image::is_nearest(warp.resample);
  std::vector<WarpLine> lines;
  lines.reserve(region.y.size());
  for (int y = region.y.begin; y < region.y.end; ++y) {
    const image::Range columns = warp.near_source(region.x, y);
    lines.push_back({columns.begin, columns.end, warp.row(pixels, footprint, columns.begin, y).start});
  }
  Tables tables(sizeof(Warping));
  const Warping warping{.row = warp.row(pixels, footprint, 0, 0),
                        .places = warp.places(),
                        .lines = tables.add<WarpLine>(lines),
                        .out_corner = {region.x.begin, region.y.begin},
                        .in_corner = {footprint.x.begin, footprint.y.begin},
                        .known = image::bounds_of(is_nearest ? footprint.within(source) : source),
                        .cuts_edges = warp.cuts_edges(),
                        .fill = warp.fill};
  const Kind smooth = warp.resample == image::Resample::kBicubic ? Kind::kWarpBicubic : Kind::kWarpBilinear;
  program_.add(is_nearest ? Kind::kWarpNearest : smooth, out.size, {out, pixels}, staged(warping, &tables),
               variant_of({}, {warping.row.is_projective, warping.places.is_stepped, warping.cuts_edges}));
}

void Lowering::write(Kind kind, const View& source, const Writing& writing, const Tables* tables,
                     const Target& target) {
  program_.add(
      kind, target.padded, {all_of(target), source}, staged(writing, tables),
      variant_of(target.format, {writing.has_hsv, writing.has_distortion, writing.rounds_between_passes}));
}

void Lowering::resize(const image::RowSource& source, const image::Filter& x, const image::Filter& y,
                      const Target& target) {
  constexpr std::array kKinds{Kind::kEnlarge, Kind::kShrink, Kind::kShrinkFar, Kind::kCubic};
  const Kind kind = kKinds.at(size_t(image::resize_method(x, y)));
  Tables tables(sizeof(Writing));
  Writing writing = writing_of(target);
  writing.rounds_between_passes = x.is_cubic && x.rounds_between_passes;
  writing.bias = image::rounding_bias(x, y);
  writing.x = tables.add(x, kind == Kind::kShrinkFar);
  writing.y = tables.add(y, kind == Kind::kShrinkFar || kind == Kind::kCubic);
  write(kind, source.whole(), writing, &tables, target);
}

void Lowering::place(const View& source, bool flips, const Target& target) {
  Writing writing = writing_of(target);
  writing.flips = flips;
  write(Kind::kPlace, source, writing, nullptr, target);
}

void Lowering::erase(const pipeline::Erasure& erasure, const Target& target) {
  const Erasing erasing{target.format,
                        {target.padded.width, target.padded.height},
                        {erasure.rect.x.begin, erasure.rect.y.begin},
                        erasure.noise_seed.value_or(0),
                        erasure.noise_seed.has_value()};
  program_.add(Kind::kErase, erasure.rect.size(), {all_of(target)}, staged(erasing),
               variant_of(target.format, {erasing.is_noise}));
}

template <typename Details>
void Lowering::in_place(Kind kind, const Surface& pixels, const Details& details) {
  program_.add(kind, pixels.size, {pixels}, staged(details));
}

void Lowering::look_up_by_histogram(const Surface& pixels, Kind kind, image::Enhancement contrast) {
  // Three of each, as rows of RGB pixels.
  const Surface histograms = scratch({256 * int{sizeof(uint32_t)}, 1});
  const Surface tables = scratch({256, 1});
  paint(histograms, {});
  program_.add(kind == Kind::kContrast ? Kind::kCountGrey : Kind::kCount, pixels.size,
               {histograms, pixels.view()}, nullptr);
  program_.add(kind, {3, 1}, {tables, histograms.view()}, staged(Tabling{pixels.size.pixels(), contrast}));
  program_.add(Kind::kLookUp, pixels.size, {pixels, tables.view()}, nullptr);
}

void Lowering::recolor(const Surface& pixels, const image::ColorChange& change) {
  std::visit([&](const auto& each) { apply(pixels, each); }, change);
}

void Lowering::apply(const Surface& pixels, const image::Enhance& enhance) {
  switch (enhance.kind) {
    case image::Enhance::kBrightness: {
      image::Lookup lookup{};
      for (size_t level = 0; level < lookup.table.size(); ++level)
        lookup.table[level] = image::pixel::enhanced(uint8_t(level), 0, enhance.by);
      return apply(pixels, lookup);
    }
    case image::Enhance::kSaturation:
      return in_place(Kind::kSaturate, pixels, enhance.by);
    case image::Enhance::kContrast:
      return look_up_by_histogram(pixels, Kind::kContrast, enhance.by);
    case image::Enhance::kSharpness: {
      const Surface before = scratch(pixels.size);
      copy(pixels.view(), before);
      return program_.add(Kind::kSharpen, pixels.size, {pixels, before.view()}, staged(enhance.by));
    }
  }
}

void Lowering::apply(const Surface& pixels, const image::Lookup& lookup) {
  const std::array tables{lookup.table, lookup.table, lookup.table};
  program_.add(Kind::kLookUp, pixels.size, {pixels, {staged(tables), {256, 1}, sizeof tables}}, nullptr);
}

void Lowering::apply(const Surface& pixels, const image::HsvShift& shift) {
  in_place(Kind::kShiftHsv, pixels, shift);
}

void Lowering::apply(const Surface& pixels, image::HueShift shift) {
  in_place(Kind::kShiftHue, pixels, shift.by);
}

void Lowering::apply(const Surface& pixels, const image::ChannelOrder& order) {
  in_place(Kind::kReorder, pixels, order.from);
}

void Lowering::apply(const Surface& pixels, const image::Distortion& distortion) {
  in_place(Kind::kDistort, pixels, distortion);
}

void Lowering::apply(const Surface& pixels, image::AutoContrast) {
  look_up_by_histogram(pixels, Kind::kAutoContrast);
}

void Lowering::apply(const Surface& pixels, image::Equalize) {
  look_up_by_histogram(pixels, Kind::kEqualize);
}

}  // namespace onecopy::cuda
