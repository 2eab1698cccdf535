#include "recording/operations.h"

namespace onecopy::recording {
namespace {

constexpr size_t kMostPieces = 16;

Rect moved(Rect rect, Rect by) { return {rect.x.moved(by.x.begin), rect.y.moved(by.y.begin)}; }

Rect around(Rect first, Rect second) {
  if (first.is_empty() || second.is_empty()) return first.is_empty() ? second : first;
  const auto both = [](Range a, Range b) {
    return Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
  };
  return {both(first.x, second.x), both(first.y, second.y)};
}

// `change` gives the place of the backdrop's inside in the new image.
template <typename Change>
std::optional<Backdrop> backdrop_after(const Node& image, Change change) {
  const auto& before = image.backdrop();
  return before ? std::optional(Backdrop{before->color, change(before->inside)}) : std::nullopt;
}

class Given : public Node {
 public:
  explicit Given(Planes pixels, std::optional<Backdrop> backdrop = {})
      : Node(pixels.size, pixels.count, {}, backdrop), pixels_(std::move(pixels)) {}

 private:
  Planes make(Rect region) override { return pixels_.part(region); }

  Planes pixels_;
};

class Cropped : public Node {
 public:
  Cropped(const NodePtr& image, Rect box)
      : Node(box.size(), image->channels(), {image},
             backdrop_after(*image, [&](Rect inside) { return inside.within(box).relative_to(box); })),
        box_(box) {}

 private:
  Planes make(Rect region) override { return input(0, moved(region, box_)); }

  Rect box_;
};

// Returns new planes, in which the hole is yet to be written.
Planes copied_around(const Planes& source, Rect hole) {
  Planes out = Planes::allocate(source.size, source.count);
  const auto [across, down] = Rect::of(source.size);
  for (const Rect side : {Rect{across, {0, hole.y.begin}}, Rect{{0, hole.x.begin}, hole.y},
                          Rect{{hole.x.end, across.end}, hole.y}, Rect{across, {hole.y.end, down.end}}}) {
    if (!side.is_empty()) out.part(side).copy_from(source.part(side));
  }
  return out;
}

// Its first input is the base, and each later one covers those before it.
class Pasted : public Node {
 public:
  Pasted(const Node& base, std::vector<NodePtr> layers, std::vector<Rect> places)
      : Node(base.size(), base.channels(), std::move(layers),
             backdrop_after(base,
                            [&](Rect inside) { return around(inside, places.back().within(base.whole())); })),
        places_(std::move(places)) {}

  static NodePtr of(const NodePtr& base, const NodePtr& piece, Rect place) {
    std::vector<NodePtr> layers{base};
    std::vector<Rect> places{base->whole()};
    // A mosaic's canvas is then made once, and not once for each piece.
    const auto* earlier = dynamic_cast<const Pasted*>(base.get());
    if (earlier != nullptr && !earlier->inputs().empty() && earlier->places_.size() < kMostPieces) {
      layers = earlier->inputs();
      places = earlier->places_;
    }
    layers.push_back(piece);
    places.push_back(place);
    return std::make_shared<Pasted>(*base, std::move(layers), std::move(places));
  }

 private:
  Planes make(Rect region) override {
    size_t lowest = places_.size() - 1;
    while (region.within(places_[lowest]) != region) --lowest;
    Planes below = input(lowest, region.relative_to(places_[lowest]));
    Planes out;
    for (size_t at = lowest + 1; at < places_.size(); ++at) {
      const Rect part = places_[at].within(region);
      if (part.is_empty()) continue;
      if (out.count == 0) out = copied_around(below, part.relative_to(region));
      out.part(part.relative_to(region)).copy_from(input(at, part.relative_to(places_[at])));
    }
    return out.count != 0 ? out : below;
  }

  std::vector<Rect> places_;
};

Rect mirror_of(Rect rect, Size size, bool across, bool down) {
  return {across ? rect.x.mirrored(size.width) : rect.x, down ? rect.y.mirrored(size.height) : rect.y};
}

class Mirrored : public Node {
 public:
  Mirrored(const NodePtr& image, bool across, bool down)
      : Node(image->size(), image->channels(), {image},
             backdrop_after(*image,
                            [&](Rect inside) { return mirror_of(inside, image->size(), across, down); })),
        across_(across),
        down_(down) {}

 private:
  Planes make(Rect region) override {
    const Planes in = input(0, mirror_of(region, size(), across_, down_));
    Planes out = Planes::allocate(in.size, in.count);
    const auto [width, height] = in.size;
    const auto reverse = kernels().reverse;
    for (int channel = 0; channel < in.count; ++channel) {
      for (int y = 0; y < height; ++y) {
        const uint8_t* row = in[channel].row(down_ ? height - 1 - y : y);
        if (across_) {
          reverse(row, width, out[channel].row(y));
        } else {
          std::memcpy(out[channel].row(y), row, width);
        }
      }
    }
    return out;
  }

  bool across_;
  bool down_;
};

class Transposed : public Node {
 public:
  explicit Transposed(const NodePtr& image)
      : Node({image->size().height, image->size().width}, image->channels(), {image},
             backdrop_after(*image, [](Rect inside) { return Rect{inside.y, inside.x}; })) {}

 private:
  Planes make(Rect region) override {
    const Planes in = input(0, {region.y, region.x});
    Planes out = Planes::allocate(region.size(), in.count);
    kernels().transpose(in, out);
    return out;
  }
};

class Merged : public Node {
 public:
  // Each of `sources` is the number of an input, and of its channel.
  Merged(Size size, std::vector<NodePtr> images, std::vector<std::pair<size_t, int>> sources)
      : Node(size, int(sources.size()), std::move(images)), sources_(std::move(sources)) {}

 private:
  Planes make(Rect region) override {
    std::array<Planes, 3> made;
    for (size_t at = 0; at < inputs().size(); ++at) made[at] = input(at, region);
    Planes out{region.size(), channels(), {}};
    for (size_t at = 0; at < sources_.size(); ++at)
      out.planes[at] = made[sources_[at].first][sources_[at].second];
    return out;
  }

  std::vector<std::pair<size_t, int>> sources_;
};

}  // namespace

NodePtr given(Planes pixels) { return std::make_shared<Given>(std::move(pixels)); }

NodePtr filled(Size size, int channels, Rgb color) {
  return std::make_shared<Given>(Planes::constant(size, channels, color), Backdrop{color, {}});
}

NodePtr cropped(const NodePtr& image, Rect box) {
  if (box == image->whole()) return image;
  if (box.within(image->whole()) == box) return std::make_shared<Cropped>(image, box);
  return pasted(filled(box.size(), image->channels(), {}), image, -box.x.begin, -box.y.begin);
}

NodePtr pasted(const NodePtr& image, const NodePtr& piece, int left, int top) {
  const Rect place = Rect::of(piece->size(), left, top);
  return place.within(image->whole()).is_empty() ? image : Pasted::of(image, piece, place);
}

NodePtr mirrored(const NodePtr& image, bool across, bool down) {
  return across || down ? std::make_shared<Mirrored>(image, across, down) : image;
}

NodePtr transposed(const NodePtr& image) { return std::make_shared<Transposed>(image); }

NodePtr merged(std::span<const Channel> channels) {
  std::vector<NodePtr> images;
  std::vector<std::pair<size_t, int>> sources;
  Rgb color{};
  bool has_one_color = true;
  for (const auto& [image, number] : channels) {
    const auto own = image->color();
    has_one_color = has_one_color && own;
    color[sources.size()] = own ? (*own)[number] : 0;
    const auto at = size_t(std::ranges::find(images, image) - images.begin());
    if (at == images.size()) images.push_back(image);
    sources.emplace_back(at, number);
  }
  const Size size = images[0]->size();
  if (has_one_color) return filled(size, int(sources.size()), color);
  return std::make_shared<Merged>(size, std::move(images), std::move(sources));
}

}  // namespace onecopy::recording
