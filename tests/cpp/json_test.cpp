#include <gtest/gtest.h>

#include <random>

#include "json/exact_parser.h"
#include "json/fast_parser.h"
#include "os/error.h"
#include "scratch_file.h"
#include "simd_levels.h"

namespace onecopy::testing {
namespace {

using json::Boundary;

Boundary boundary_byte_by_byte(std::string_view text, int depth_left, bool first_comma) {
  Boundary best;
  bool in_string = false;
  bool escaped = false;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    in_string ^= byte == '"' && !escaped;
    escaped = byte == '\\' && !escaped;
    if (in_string) continue;
    depth += int(byte == '[' || byte == '{') - int(byte == ']' || byte == '}');
    if (depth < 0) return {Boundary::kClose, at};
    if (depth > depth_left) return {Boundary::kTooDeep, at};
    if (byte == ',' && depth == 0) best = {Boundary::kComma, at};
    if (first_comma && best.kind == Boundary::kComma) break;
  }
  return best;
}

TEST(Scan, EverySimdLevelAgreesWithAPlainLoop) {
  constexpr std::string_view kAlphabet = R"([[{{]},,"\\   aaaa)";
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::mt19937 random(1);
    for (int round = 0; round < 3000; ++round) {
      std::string text(random() % 400 + json::kPadding, ' ');
      for (char& byte : text) byte = kAlphabet[random() % kAlphabet.size()];
      const auto visible = std::string_view(text).substr(0, text.size() - json::kPadding);
      const int depth_left = int(random() % 30);
      const Boundary expected = boundary_byte_by_byte(visible, depth_left, round % 2 == 0);
      const Boundary found = json::find_boundary(as_bytes(visible), depth_left, round % 2 == 0);
      ASSERT_EQ(found.kind, expected.kind) << hwy::TargetName(target) << ' ' << visible;
      ASSERT_EQ(found.position, expected.position) << hwy::TargetName(target) << ' ' << visible;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

std::string mangled(std::mt19937& random) {
  constexpr std::string_view kAlphabet = "\"\\,:[]{}0.e-tnu \xc3\x80";
  std::string text(kSmallCoco);
  for (auto edits = random() % 3; edits > 0; --edits) {
    text.replace(random() % text.size(), random() % 3, random() % 2, kAlphabet[random() % kAlphabet.size()]);
  }
  return text;
}

TEST(Parsers, WhatTheFastOneAcceptsTheExactOneEncodesAlike) {
  std::mt19937 random(2);
  json::FastParser fast;
  store::Encoder encoder;
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::string text = "[" + mangled(random) + "]";
    const std::string padded = text + std::string(json::kPadding, '\0');
    const Boundary end = json::find_boundary(as_bytes(padded).subspan(1, text.size() - 1), 100, false);
    if (end.position != text.size() - 2) continue;  // the splitter would not have cut here
    json::Chunk chunk;
    chunk.spec = std::make_shared<store::TableSpec>();
    chunk.text.append(as_bytes(padded));
    chunk.text.resize(text.size());
    encoder.start_block(*chunk.spec);
    if (!fast.parse(chunk, encoder)) continue;
    ++accepted;
    const store::RowBlock quick = encoder.finish_block();
    encoder.start_block(*chunk.spec);
    ASSERT_NO_THROW(json::parse_exactly(chunk, encoder)) << text;
    ASSERT_EQ(as_text(quick.bytes.bytes()), as_text(encoder.finish_block().bytes.bytes())) << text;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Import, VerdictDoesNotDependOnChunksOrThreads) {
  const auto verdict = [](const std::string& text, const json::ImportOptions& options) -> std::string {
    try {
      imported(text, options);
      return "accepted";
    } catch (const Error& error) {
      return error.what();
    }
  };
  std::mt19937 random(3);
  for (int round = 0; round < 1500; ++round) {
    const std::string text = mangled(random).substr(0, round % 5 == 0 ? random() % 500 : SIZE_MAX);
    ASSERT_EQ(verdict(text, coco_options(16 + random() % 100, 3)), verdict(text, {})) << text;
  }
}

}  // namespace
}  // namespace onecopy::testing
