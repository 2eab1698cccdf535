#include "check/shapes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "image/rle.h"
#include "store/value.h"

namespace onecopy::checks {
namespace {

using store::Tag;
using store::Value;
using Found = std::optional<Value>;
using Size = std::optional<std::array<double, 2>>;  // width and height
using Fault = const char*;                          // null for none

// Labelling tools round, and some count pixels from 1.
constexpr double kSlack = 1.01;

class Checker {
 public:
  Checker(const store::Store& store, std::optional<uint64_t> images) : store_(store), images_(images) {
    if (!images) return;
    index_ = store.index(*images, "id");
    for (size_t row = 0; row < store.row_count(*images); ++row) {
      const auto [width, height] = members_of(Value(store.row(*images, row)), "width", "height");
      const std::array size{width ? width->number().value_or(0) : 0,
                            height ? height->number().value_or(0) : 0};
      sizes_.push_back(size[0] > 0 && size[1] > 0 ? Size(size) : std::nullopt);
    }
  }

  [[nodiscard]] Size size_of(const Found& image_id) const {
    if (!image_id || !index_ || !images_) return std::nullopt;
    const store::KeyDigest digest = image_id->digest();
    Size size;
    for (const uint32_t row : index_->find(digest)) {
      const Found id =
          index_->is_exact(digest) ? image_id : members_of(Value(store_.row(*images_, row)), "id")[0];
      if (id && id->same_key(*image_id)) size = sizes_[row];
    }
    return size;
  }

  Fault check_box(const Value& box, const Size& image) {
    if (!read_numbers(box) || numbers_.size() != 4) return "malformed-box";
    const double left = numbers_[0];
    const double top = numbers_[1];
    const double right = left + numbers_[2];
    const double bottom = top + numbers_[3];
    if (right < left || bottom < top) return "negative-box";
    if (right == left || bottom == top) return "empty-box";
    if (!image) return nullptr;
    const auto [width, height] = *image;
    if (right <= 0 || bottom <= 0 || left >= width || top >= height) return "box-outside-image";
    return std::max({-left, -top, right - width, bottom - height}) > kSlack ? "box-past-edge" : nullptr;
  }

  Fault check_segmentation(const Value& segmentation, const Size& image) {
    if (segmentation.members({}, {})) return is_sound_rle(segmentation, image) ? nullptr : "bad-rle";
    store::Cursor cursor = segmentation.cursor();
    if (cursor.tag() != Tag::kList) return "malformed-polygon";
    Fault fault = nullptr;
    for (size_t left = cursor.count(); left > 0; --left, cursor.skip()) {
      if (!read_numbers(Value(cursor)) || numbers_.size() % 2 != 0) return "malformed-polygon";
      if (is_flat()) fault = "degenerate-polygon";
    }
    return fault;
  }

 private:
  bool read_numbers(const Value& list) { return list.finite_numbers(numbers_); }

  // Whether the polygon's corners all lie on one line, as fewer than three do.
  [[nodiscard]] bool is_flat() const {
    double dx = 0;
    double dy = 0;
    for (size_t i = 2; i < numbers_.size(); i += 2) {
      const double x = numbers_[i] - numbers_[0];
      const double y = numbers_[i + 1] - numbers_[1];
      if (std::abs(dx * y - dy * x) > 1e-9 * std::abs(dx * y)) return false;
      if (dx == 0 && dy == 0) std::tie(dx, dy) = std::pair(x, y);
    }
    return true;
  }

  bool is_sound_rle(const Value& rle, const Size& image) {
    const auto [size, counts] = members_of(rle, "size", "counts");
    if (!size || !counts || !read_numbers(*size) || numbers_.size() != 2) return false;
    const std::array sides{numbers_[1], numbers_[0]};
    if (const auto text = counts->string()) {
      const auto runs = image::decode_counts(*text);
      if (!runs) return false;
      numbers_.assign(runs->begin(), runs->end());
    } else if (!read_numbers(*counts)) {
      return false;
    }
    return image.value_or(sides) == sides &&
           std::ranges::all_of(numbers_, [](double run) { return run >= 0 && run == std::trunc(run); }) &&
           std::accumulate(numbers_.begin(), numbers_.end(), 0.0) == sides[0] * sides[1];
  }

  const store::Store& store_;
  std::optional<uint64_t> images_;
  std::optional<store::Index> index_;
  std::vector<Size> sizes_;
  std::vector<double> numbers_;
};

bool is_given(const Value& value) { return value.numbers({}) != size_t{0}; }

}  // namespace

Flagged check_shapes(const store::Store& store, uint64_t annotations, std::optional<uint64_t> images) {
  Checker checker(store, images);
  Flagged flagged;
  for (uint32_t row = 0; row < store.row_count(annotations); ++row) {
    const auto [image_id, box, segmentation] =
        members_of(Value(store.row(annotations, row)), "image_id", "bbox", "segmentation");
    const Size size = checker.size_of(image_id);
    for (const Fault fault :
         {box && is_given(*box) ? checker.check_box(*box, size) : "no-box",
          segmentation && is_given(*segmentation) ? checker.check_segmentation(*segmentation, size)
                                                  : "no-segmentation"}) {
      if (fault != nullptr) flagged[fault].push_back(row);
    }
  }
  return flagged;
}

}  // namespace onecopy::checks
