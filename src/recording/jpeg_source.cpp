#include "recording/jpeg_source.h"

#include "image/codecs.h"
#include "image/kernels.h"

namespace onecopy::recording {
namespace {

// This is the recent share of the files of which a second, other region was asked, as for several views.
double share_viewed_again = 0;

class DeferredJpeg : public Node {
 public:
  DeferredJpeg(Bytes file, Size size, int channels, PillowDecode fallback, std::optional<CachedPlanes> cached)
      : Node(size, channels), file_(file), fallback_(std::move(fallback)), cached_(std::move(cached)) {}
  ~DeferredJpeg() override {
    if (first_region_) share_viewed_again += ((is_viewed_again_ ? 1 : 0) - share_viewed_again) / 4;
  }
  DeferredJpeg(const DeferredJpeg&) = delete;
  DeferredJpeg& operator=(const DeferredJpeg&) = delete;

 private:
  void note(Rect region) override {
    if (!first_region_) first_region_ = region;
    is_viewed_again_ = is_viewed_again_ || region.within(*first_region_) != region;
  }

  // A program's first view is made before its second is recorded. So its last samples must tell.
  Rect widened(Rect region) override { return share_viewed_again > 0.3 ? whole() : region; }

  Planes make(Rect region) override {
    if (cached_) {
      if (std::optional<Planes> found = cached_->read(size(), channels(), region)) return *found;
    }
    const bool fills_cache = cached_ && cached_->accepts(size(), channels());
    const std::optional<image::View> decoded = decode(fills_cache ? whole() : region);
    if (!decoded) return fallback_().part(region);
    Planes out = fills_cache ? CachedPlanes::allocate(size(), channels())
                             : Planes::allocate(region.size(), channels());
    split_into(*decoded, out);
    if (!fills_cache) return out;
    cached_->write(out);
    return out.part(region);
  }

  // The view lasts until the next decode. There is none if the scan has damage.
  [[nodiscard]] std::optional<image::View> decode(Rect region) const {
    static auto* interleaved = new image::Image();
    try {
      const auto purpose = channels() == 1 ? image::Purpose::kLabelMap : image::Purpose::kRgb;
      const image::Decoded decoded = image::decode_jpeg(file_, region, purpose, *interleaved);
      if (decoded.warning.empty()) return decoded.pixels;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Pillow makes up the damaged pixels
    }
    return std::nullopt;
  }

  static void split_into(const image::View& view, const Planes& out) {
    const auto split = image::kernels().split;
    for (int y = 0; y < view.size.height; ++y) {
      if (view.channels == 1) {
        std::memcpy(out[0].row(y), view.row(y), view.size.width);
      } else {
        split(view.row(y), view.size.width, false, {out[0].row(y), out[1].row(y), out[2].row(y)});
      }
    }
  }

  Bytes file_;
  PillowDecode fallback_;
  std::optional<CachedPlanes> cached_;
  std::optional<Rect> first_region_;
  bool is_viewed_again_ = false;
};

}  // namespace

NodePtr deferred_jpeg(Bytes file, Size size, int channels, PillowDecode fallback,
                      std::optional<CachedPlanes> cached) {
  if (!image::is_plain_jpeg(file, size, channels)) return nullptr;
  return std::make_shared<DeferredJpeg>(file, size, channels, std::move(fallback), std::move(cached));
}

}  // namespace onecopy::recording
