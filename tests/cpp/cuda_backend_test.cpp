// The kernel's own source runs here on the host, behind the stand-in for CUDA's libraries.
#include <gtest/gtest.h>

#include <set>

#include "cuda_stand_in.h"
#include "engine_fixture.h"
#include "generated_plans.h"
#include "render/cuda/lowering.h"

namespace onecopy::testing {
namespace {

class EngineOnGpuTest : public EngineTest {
 protected:
  EngineOnGpuTest() : EngineTest(true) { card.reset(); }
  ~EngineOnGpuTest() override {
    gpu = nullptr;
    EXPECT_EQ(card.get("misuses"), 0);
    card.reset();
  }

  void start_gpu(bool decodes = false) {
    // An engine's threads may outlive the test.
    const auto allocate = [](size_t size) { return card.allocate(size); };
    gpu = std::make_shared<cuda::Backend>(cuda::Libraries{CUDA_STAND_IN, CUDA_STAND_IN},
                                          decodes ? std::optional(CUDA_STAND_IN) : std::nullopt, 0,
                                          card.new_stream(), allocate);
    for (int i = 0; decodes && i < 16; ++i) gpu->note_taken(true);
  }

  void wait_for(const cuda::Event& event) const {
    event.hold_back(model_);
    card.finish(model_);
  }
  void receive(const FinishedBatch& batch) const override {
    if (batch.rendered_on_gpu) wait_for(*batch.rendered_on_gpu);
  }

  // Returns an epoch from the CPU alone.
  std::string expected() {
    const auto backend = std::exchange(gpu, nullptr);
    std::string content = epoch(1);
    gpu = backend;
    return content;
  }

  static inline const StandIn card;

 private:
  cuda::StreamHandle model_ = card.new_stream();
};

using GeneratedPlansTest = EngineOnGpuTest;

TEST_F(GeneratedPlansTest, GiveTheBytesOfTheCpu) {
  constexpr size_t kPlans = 12;
  constexpr image::Size kPadded{53, 51};
  start_gpu();
  const cuda::Client client(gpu);
  Workspace workspace;
  std::set<cuda::Kind> kinds;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    PlanGenerator generator(seed);
    const image::Format format = generator.format();
    const size_t stride = kPadded.pixels() * format.pixel_bytes();
    std::deque<SamplePlan> plans;
    std::vector<uint8_t> on_cpu(kPlans * stride);
    std::vector<int64_t> numbers;
    cuda::BatchOnGpu batch(client);
    ASSERT_TRUE(batch.allocate(kPlans, stride));
    for (size_t i = 0; i < kPlans; ++i) {
      const RenderTask task{&plans.emplace_back(generator.plan()), {}, kPadded, format};
      task.write_image(&on_cpu[i * stride], workspace);
      batch.lower(numbers.emplace_back(i), task, workspace);
      cuda::Program program;
      const auto staging = std::make_shared<cuda::Staging>(client.chunks);
      cuda::Lowering lowering(program, *staging);
      task.write_image(cuda::Program::output(), workspace, lowering);
      for (const auto& step : program.steps()) kinds.insert(step.op.kind);
    }
    const cuda::ImagesOnGpu images = batch.finish(numbers).value_or(cuda::ImagesOnGpu{});
    ASSERT_TRUE(images.done) << seed << ": " << gpu->problem();
    wait_for(*images.done);
    ASSERT_TRUE(std::ranges::equal(on_cpu, std::span(images.pixels.get(), on_cpu.size()))) << seed;
  }
  EXPECT_EQ(kinds.size(), size_t(cuda::Kind::kErase) + 1);
}

TEST_F(EngineOnGpuTest, BatchesAreThoseOfTheCpu) {
  start_gpu();
  EXPECT_TRUE(epoch(3) == expected());
  for (uint64_t seed = 0; seed < 6; ++seed) {
    mix(seed);
    EXPECT_TRUE(epoch(seed % 2 == 0 ? 1 : 6) == expected()) << seed;
  }
  EXPECT_EQ(gpu->problem(), "");
  EXPECT_GT(gpu->counts().batches, 50);
}

TEST_F(EngineOnGpuTest, HardwareDecodesPlainFilesAndTheCpuNamesTheRest) {
  start_gpu(true);
  EXPECT_TRUE(epoch(3) == expected());
  EXPECT_NE(expected().find("premature end of data segment"), std::string::npos);
  const size_t unmixed = gpu->counts().decoded;
  EXPECT_GT(unmixed, 0);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    mix(seed);
    EXPECT_TRUE(epoch(4) == expected()) << seed;
  }
  EXPECT_GT(gpu->counts().decoded, unmixed);
  EXPECT_EQ(gpu->problem() + gpu->decoding_problem(), "");
  EXPECT_EQ(card.get("decoding_threads"), 1);
}

TEST_F(EngineOnGpuTest, DecoderThatErrsByTwoIsLeftForTheCpu) {
  card.set("decoding_error", 2);
  start_gpu(true);
  mix(1);
  EXPECT_TRUE(epoch(4) == expected());
  EXPECT_NE(gpu->decoding_problem().find("by up to 2"), std::string::npos);
  EXPECT_EQ(gpu->problem(), "");
  EXPECT_EQ(gpu->counts().decoded, 0);
}

TEST_F(EngineOnGpuTest, HardwareGetsOnlyTheShareThatTheCoresCannotTake) {
  start_gpu(true);
  EXPECT_EQ(gpu->decoding_share(), 1);
  for (int i = 0; i < 128; ++i) gpu->note_taken(false);
  EXPECT_TRUE(epoch(2) == expected());
  EXPECT_EQ(gpu->counts().decoded, 0);
}

TEST_F(EngineOnGpuTest, WrongRenderingNeverReachesTheTrainer) {
  card.set("spoils_rendering", 1);
  start_gpu();
  EXPECT_TRUE(epoch(4) == expected());
  EXPECT_NE(gpu->problem().find("differs from the CPU's"), std::string::npos);
  EXPECT_EQ(gpu->counts().batches, 0);
}

TEST_F(EngineOnGpuTest, AnyFailedCallLeavesTheBatchesToTheCpu) {
  mix(2);
  const std::string on_cpu = expected();
  for (const int call : {1, 2, 3, 5, 8, 13, 21, 34}) {
    start_gpu(true);
    // The call must not be the trainer's own wait, so every batch is finished before the first is received.
    card.set("failing_call", call);
    const auto engine = started(3);
    std::vector<FinishedBatch> batches;
    while (batches.size() < kImages / kBatchSize) batches.push_back(unreceived(*engine));
    card.set("failing_call", 0);
    std::string content;
    for (const FinishedBatch& batch : batches) {
      receive(batch);
      content += content_of(batch);
    }
    EXPECT_TRUE(content == on_cpu) << call;
  }
}

TEST_F(EngineOnGpuTest, BatchWithNoMemoryGoesToTheCpu) {
  mix(4);
  const std::string on_cpu = expected();
  for (const auto& [limit, bytes] : {std::pair("memory_limit", 1),
                                     {"memory_limit", 100 << 10},
                                     {"memory_limit", 600 << 10},
                                     {"pinned_limit", 1},
                                     {"pinned_limit", 600 << 10}}) {
    start_gpu(true);
    card.set(limit, bytes);
    EXPECT_TRUE(epoch(3) == on_cpu) << limit << bytes;
    EXPECT_GT(gpu->counts().out_of_memory, 0) << limit << bytes;
    EXPECT_EQ(gpu->problem(), "");
    card.set(limit, -1);
  }
}

TEST_F(EngineOnGpuTest, MemoryGoesWithTheLastBatchOfALoader) {
  mix(5);
  start_gpu();
  const long pinned_before = card.get("pinned_bytes");
  EXPECT_TRUE(epoch(1) == expected());
  EXPECT_GT(gpu->counts().batches, 0);
  EXPECT_EQ(gpu->counts().bytes, 0);
  EXPECT_LE(card.get("pinned_bytes"), pinned_before);
}

TEST_F(EngineOnGpuTest, CancelledBatchesLeaveNothingBehind) {
  mix(3);
  start_gpu(true);
  const auto engine = started(4);
  for (int round = 0; round < 8; ++round) {
    for (int taken = 0; taken < round % 3; ++taken) next(*engine);
    engine->cancel();
    submit_epoch(*engine);
  }
  EXPECT_TRUE(epoch(*engine) == expected());
  EXPECT_EQ(gpu->problem(), "");
}

}  // namespace
}  // namespace onecopy::testing
