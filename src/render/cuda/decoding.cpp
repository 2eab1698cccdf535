#include "render/cuda/decoding.h"

#include "os/error.h"
#include "render/cuda/lowering.h"
#include "render/renderer.h"

namespace onecopy::cuda {
namespace {

using pipeline::LateImage;

constexpr size_t kFirstImagesChecked = 256;
// torch keeps a block of each size that it has been asked for.
constexpr size_t kBlockMultiple = size_t{8} << 20;

size_t bytes_of_image(image::Size size) { return aligned(size.pixels() * 3); }

std::shared_ptr<uint8_t> block_of(size_t size, const Allocator& allocate) {
  if (size == 0) return nullptr;
  auto block = allocate(size < kBlockMultiple ? std::bit_ceil(size) : aligned(size, kBlockMultiple));
  if (!block) throw OutOfMemory();
  return block;
}

int largest_difference(const image::Image& first, const image::Image& second) {
  int largest = 0;
  for (size_t at = 0; at < first.bytes(); ++at)
    largest = std::max(largest, std::abs(first.row(0)[at] - second.row(0)[at]));
  return largest;
}

// Returns null for a file that does not decode. Whoever renders it on the CPU meets the error, and names it.
const image::Image* from_cpu(LateImage& image) {
  try {
    return &image.on_host();
  } catch (const Error&) {
    return nullptr;
  }
}

image::Surface output_of(const LateImage& image) {
  return {Program::output(), image.size(), size_t(image.size().width) * 3};
}

// `decoded` is where the hardware has put the whole file.
void lower_resize(const LateImage& image, const pipeline::Resampled& resize, std::shared_ptr<uint8_t> decoded,
                  Lowering& lowering) {
  const std::array sources{
      pipeline::PixelSource{.late = std::make_shared<LateImage>(image.file(), std::nullopt)}};
  sources[0].late->on_device = std::move(decoded);
  pipeline::Workspace workspace;
  pipeline::Renderer(workspace, sources, lowering)
      .render({image.size(), 3, resize}, image::Rect::of(image.size()), output_of(image));
}

}  // namespace

std::shared_ptr<image::Image> downloaded(const Device& device, const uint8_t* pixels, image::Size size) {
  auto image = std::make_shared<image::Image>();
  image->resize(size);
  device.download(pixels, {image->row(0), image->bytes()});
  return image;
}

Decoding::Decoding(const std::string& library, std::shared_ptr<const Device> device)
    : device_(std::move(device)) {
  try {
    decoder_ = std::make_unique<JpegDecoder>(library, device_);
  } catch (const Error& error) {
    problem_.set(error.what());
  }
}

void Decoding::note_taken(bool had_to_wait) {
  const bool had_backlog = has_backlog_.exchange(false);
  const double change = !had_to_wait ? -1.0 / 128 : had_backlog ? -1.0 / 16 : 1.0 / 16;
  share_ = problem_.is_set() ? 0 : std::clamp(share_ + change, 0.0, 1.0);
}

std::vector<std::shared_ptr<image::Image>> Decoding::decode_and_check(const Images& images,
                                                                      std::span<JpegDecoder::File> files) {
  std::vector<std::shared_ptr<image::Image>> downloads(files.size());
  if (problem_.is_set()) return downloads;
  try {
    // torch may have given us memory that queued work still uses, and the hardware waits for none.
    device_->record()->wait();
    decoder_->decode(files);
    for (size_t i = 0; i < files.size(); ++i) {
      const LateImage::File& file = *images[i]->file();
      const std::pair form(file.subsampling, images[i]->resize().has_value());
      if (!files[i].is_decoded || (checked_ >= kFirstImagesChecked && checked_forms_.contains(form)))
        continue;
      LateImage on_cpu(images[i]->file(), std::nullopt);
      const image::Image* expected = from_cpu(on_cpu);
      if (expected == nullptr || !on_cpu.damage().empty()) {
        files[i].is_decoded = false;
        continue;
      }
      downloads[i] = downloaded(*device_, files[i].pixels, file.info.size);
      if (const int most = largest_difference(*downloads[i], *expected); most > 1)
        fail(Fault::kSystem, "nvJPEG's pixels of ", file.path, " differ from libjpeg-turbo's by up to ",
             most);
      ++checked_;
      checked_forms_.insert(form);
    }
  } catch (const Error& error) {
    problem_.set(error.what());
    share_ = 0;
    for (JpegDecoder::File& file : files) file.is_decoded = false;
  }
  return downloads;
}

Decoding::Finishing Decoding::decode(const Images& images, Staging& staging, const Allocator& allocate) {
  size_t lasting_bytes = 0;
  size_t passing_bytes = 0;
  for (const auto& image : images) {
    lasting_bytes += bytes_of_image(image->size());
    if (image->resize()) passing_bytes += bytes_of_image(image->file()->info.size);
  }
  const std::shared_ptr<uint8_t> lasting = block_of(lasting_bytes, allocate);
  Finishing finishing{{}, block_of(passing_bytes, allocate), {}};
  std::vector<JpegDecoder::File> files;
  uint8_t* next_lasting = lasting.get();
  uint8_t* next_passing = finishing.memory.get();
  for (const auto& image : images) {
    const LateImage::File& file = *image->file();
    image->on_device = {lasting, std::exchange(next_lasting, next_lasting + bytes_of_image(image->size()))};
    uint8_t* pixels = image->resize()
                          ? std::exchange(next_passing, next_passing + bytes_of_image(file.info.size))
                          : image->on_device.get();
    files.push_back({file.content.bytes(), file.info.size.width, file.info.size.height, pixels});
  }
  const auto downloads = decode_and_check(images, files);
  for (size_t i = 0; i < images.size(); ++i) {
    LateImage& image = *images[i];
    const std::optional<pipeline::Resampled>& resize = image.resize();
    const auto new_program = [&]() -> Program& {
      return finishing.programs.emplace_back(Program(), image.on_device.get()).first;
    };
    if (files[i].is_decoded) {
      ++count_;
      image.is_sound = true;
      if (!resize) continue;
      Lowering lowering(new_program(), staging);
      lower_resize(image, *resize, {finishing.memory, files[i].pixels}, lowering);
      if (downloads[i])
        finishing.expected.emplace_back(image.on_device.get(),
                                        pipeline::resized_on_host(downloads[i], *resize));
    } else if (const image::Image* pixels = from_cpu(image)) {
      Lowering lowering(new_program(), staging);
      lowering.copy(lowering.from_host(pixels->view()), output_of(image));
    } else {
      image.on_device = nullptr;
    }
  }
  return finishing;
}

}  // namespace onecopy::cuda
