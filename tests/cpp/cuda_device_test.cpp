// These tests drive Device and JpegDecoder against the stand-in for a GPU, and show that it has teeth.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "cuda_stand_in.h"
#include "encoded_image.h"
#include "os/error.h"
#include "os/library.h"
#include "render/cuda/compiler.h"
#include "render/cuda/device.h"
#include "render/cuda/jpeg_decoder.h"
#include "render/cuda/ops.h"

namespace onecopy::cuda {
namespace {

class CudaDevice : public ::testing::Test, protected testing::StandIn {
 protected:
  static constexpr uint8_t kPoison = 0xa5;
  using Memory = std::shared_ptr<uint8_t>;

  CudaDevice() { reset(); }
  ~CudaDevice() override {
    device.reset();
    EXPECT_EQ(get("misuses"), 0);
  }

  [[nodiscard]] std::shared_ptr<const Device> open() const {
    return std::make_shared<const Device>(Libraries{CUDA_STAND_IN, CUDA_STAND_IN}, 0, new_stream());
  }

  template <typename Action>
  static std::string error_of(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  std::shared_ptr<const Device> device = open();
};

TEST_F(CudaDevice, AnotherStreamSeesACopyOnlyIfItIsHeldBack) {
  const Memory pinned = device->pinned(1);
  const Memory twin = allocate(1);
  const StreamHandle model = new_stream();
  std::shared_ptr<const Event> event;
  {
    const Device::Current current(*device);
    device->upload({pinned.get(), 1}, twin.get());
    event = device->record();
    EXPECT_FALSE(event->has_happened());
  }
  *pinned = 7;  // the copy reads it late
  finish(model);
  EXPECT_EQ(*twin, kPoison);
  event->hold_back(model);
  finish(model);
  EXPECT_EQ(*twin, 7);
}

TEST_F(CudaDevice, LaunchPaintsWhatDownloadThenGives) {
  struct Work {
    Op op;
    image::Rgb colour;
  };
  constexpr int kSide = 40;
  std::vector<uint8_t> pixels(3 * kSide * kSide);
  const Memory out = allocate(pixels.size());
  const Memory pinned = device->pinned(sizeof(Work));
  const Memory twin = allocate(sizeof(Work));
  const Work work{
      {0, Kind::kPaint, kSide, kSide, {out.get(), 3 * kSide}, {}, {}, twin.get() + offsetof(Work, colour)},
      {9, 9, 9}};
  std::memcpy(pinned.get(), &work, sizeof work);

  const Device::Current current(*device);
  device->upload({pinned.get(), sizeof work}, twin.get());
  device->launch(reinterpret_cast<const Op*>(twin.get()), 1, 4);
  device->download(out.get(), pixels);
  EXPECT_EQ(size_t(std::ranges::count(pixels, 9)), pixels.size());
}

TEST_F(CudaDevice, DownloadThatFailsWritesNothingLater) {
  const Memory twin = allocate(1);
  const Device::Current current(*device);
  for (int call = 1; call <= 5; ++call) {
    device->record()->wait();
    uint8_t byte = 0;
    set("failing_call", call);
    EXPECT_THROW(device->download(twin.get(), {&byte, 1}), Error);
    byte = 0;
    device->record()->wait();
    EXPECT_EQ(byte, 0);
  }
}

TEST_F(CudaDevice, NestedCurrentsAndReusedEventsCostNoCalls) {
  const Device::Current current(*device);
  device->record()->wait();
  set("calls", 0);
  const Device::Current nested(*device);
  device->record()->wait();
  EXPECT_EQ(get("calls"), 2);
}

TEST_F(CudaDevice, PinnedMemoryOutlivesItAndIsFreedFromAnyThread) {
  const long before = get("pinned_bytes");
  Memory pinned = device->pinned(100);
  set("pinned_limit", before + 150);
  EXPECT_EQ(device->pinned(100), nullptr);
  set("pinned_limit", -1);
  device.reset();
  EXPECT_EQ(get("pinned_bytes"), before + 100);
  std::thread([&] { pinned.reset(); }).join();
  EXPECT_EQ(get("pinned_bytes"), before);
}

TEST_F(CudaDevice, AnyCallThatFailsWhileItOpensIsNamed) {
  int call = 0;
  for (const std::string name :
       {"cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuDeviceGetAttribute", "cuDeviceGetAttribute",
        "cuCtxPushCurrent_v2", "cuThreadExchangeStreamCaptureMode", "cuModuleLoadData",
        "cuModuleGetFunction"}) {
    set("failing_call", ++call);
    EXPECT_EQ(error_of([&] { device = open(); }), name + " failed with CUDA_ERROR_LAUNCH_FAILED");
  }
}

TEST_F(CudaDevice, MissingLibraryOrFunctionIsNamed) {
  EXPECT_TRUE(error_of([] { Library("libabsent.so"); }).starts_with("libabsent.so does not load ("));
  EXPECT_TRUE(error_of([&] {
                std::ignore = Library(CUDA_STAND_IN).find("absent");
              }).ends_with(" has no function absent"));
}

TEST_F(CudaDevice, GpuThatNvrtcDoesNotKnowGetsPtxOfAnOlderOne) {
  EXPECT_TRUE(compile_kernel(CUDA_STAND_IN, 86).cubin.starts_with("cubin 86"));
  EXPECT_TRUE(compile_kernel(CUDA_STAND_IN, 89).ptx.starts_with(".target sm_86"));
  set("architecture", 120);
  EXPECT_EQ(error_of([&] { device = open(); }), "");
  set("architecture", 61);
  EXPECT_EQ(error_of([&] { device = open(); }), "this NVRTC no longer compiles for the GPU's sm_61");
  set("architecture", 90);
}

TEST_F(CudaDevice, StandInRefusesWhatACardWouldGetWrong) {
  Memory pinned = device->pinned(8);
  const Memory twin = allocate(4);
  const uint8_t pageable = 0;
  EXPECT_THROW(device->upload({pinned.get(), 4}, twin.get()), Error);  // with no context
  const Device::Current current(*device);
  EXPECT_THROW(device->upload({&pageable, 1}, twin.get()), Error);
  EXPECT_THROW(device->upload({pinned.get(), 5}, twin.get()), Error);
  device->upload({pinned.get(), 4}, twin.get());
  pinned.reset();
  device->record()->wait();
  EXPECT_EQ(get("misuses"), 4);
  reset();
}

class CudaDecoder : public CudaDevice {
 protected:
  struct Photo {
    image::Size size;
    std::string content;
    Memory pixels;
  };

  [[nodiscard]] Photo photo(
      image::Size size, const testing::JpegSettings& settings = [](jpeg_compress_struct&) {}) {
    return {size, testing::as_jpeg(testing::noise(size, random), settings), allocate(size.pixels() * 3)};
  }

  // Returns a letter for each photo: d if it was decoded.
  std::string decode(const std::vector<Photo>& photos) {
    std::vector<JpegDecoder::File> files;
    files.reserve(photos.size());
    for (const Photo& each : photos)
      files.push_back({as_bytes(each.content), each.size.width, each.size.height, each.pixels.get()});
    decoder->decode(files);
    std::string letters;
    for (const JpegDecoder::File& file : files) letters += file.is_decoded ? 'd' : '-';
    return letters;
  }

  static bool has_libjpegs_pixels(const Photo& photo) {
    jpeg_decompress_struct info{};
    jpeg_error_mgr errors{};
    info.err = jpeg_std_error(&errors);
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, as_bytes(photo.content).data(), photo.content.size());
    jpeg_read_header(&info, TRUE);
    info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);
    std::vector<uint8_t> expected(photo.size.pixels() * 3);
    for (uint8_t* row = expected.data(); info.output_scanline < info.output_height;
         row += 3 * photo.size.width)
      jpeg_read_scanlines(&info, &row, 1);
    jpeg_destroy_decompress(&info);
    return std::equal(expected.begin(), expected.end(), photo.pixels.get());
  }

  void SetUp() override {
    const Device::Current current(*device);
    device->record()->wait();  // for the blocks that earlier tests freed
  }

  std::mt19937 random{1};
  std::unique_ptr<JpegDecoder> decoder = std::make_unique<JpegDecoder>(CUDA_STAND_IN, device);
};

TEST_F(CudaDecoder, GivesLibjpegsPixelsFromOneThreadWhoeverCalls) {
  set("decoding_threads", 0);
  const std::vector photos{photo({17, 9}),
                           photo({40, 31}, [](auto& info) { jpeg_set_colorspace(&info, JCS_GRAYSCALE); })};
  EXPECT_EQ(decode({photos[0]}), "d");
  std::thread([&] { EXPECT_EQ(decode(photos), "dd"); }).join();
  EXPECT_TRUE(std::ranges::all_of(photos, has_libjpegs_pixels));
  EXPECT_EQ(get("decoding_threads"), 1);
}

TEST_F(CudaDecoder, LeavesFilesThatTheHardwareDeclinesOrMayGetWrong) {
  std::vector photos{photo({16, 16}, [](auto& info) { jpeg_simple_progression(&info); }),
                     photo({16, 16}, [](auto& info) { info.comp_info[0].h_samp_factor = 1; }),  // 4:4:0
                     photo({4, 16}),
                     photo({16, 16}),
                     photo({16, 16}),
                     photo({16, 16})};
  photos[3].size.height = 15;
  photos[4].content = "no JPEG";
  EXPECT_EQ(decode(photos), "-----d");
  EXPECT_TRUE(has_libjpegs_pixels(photos[5]));
}

TEST_F(CudaDecoder, NvjpegThatCannotInterpolateGetsNoSubsampledFile) {
  set("decoder_version", 119);
  decoder = std::make_unique<JpegDecoder>(CUDA_STAND_IN, device);
  set("decoder_version", 130);
  const auto full_chroma = [](auto& info) {
    info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = 1;
  };
  EXPECT_EQ(decode({photo({16, 16}), photo({16, 16}, full_chroma)}), "-d");
}

TEST_F(CudaDecoder, FileThatIsCutShortFailsOnlyItsOwnBatch) {
  std::vector photos{photo({64, 64}), photo({64, 64})};
  photos[1].content.resize(photos[1].content.size() / 2);
  EXPECT_EQ(decode(photos), "--");
  EXPECT_EQ(decode({photos[0]}), "d");
}

TEST_F(CudaDecoder, GpuWithoutTheHardwareSaysSo) {
  set("has_decoder", 0);
  EXPECT_EQ(error_of([&] { JpegDecoder(CUDA_STAND_IN, device); }),
            "this GPU has no hardware decoder for JPEGs");
  set("has_decoder", 1);
}

TEST_F(CudaDecoder, ForkedChildDestroysEverythingWithoutACall) {
  Memory pinned = device->pinned(1);
  const auto record = [&] {
    const Device::Current current(*device);
    return device->record();
  };
  std::shared_ptr<const Event> event = record();
  set("calls", 0);
  const pid_t child = ::fork();
  if (child == 0) {
    decoder.reset();
    event.reset();
    pinned.reset();
    device.reset();
    ::_exit(int(get("calls") + get("misuses")));
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace onecopy::cuda
