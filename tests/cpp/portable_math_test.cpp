#include "transforms/portable_math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "transforms/random.h"

namespace onecopy::pipeline {
namespace {

TEST(PortableMath, AgreesWithTheCLibrary) {
  Random random{1};
  for (int trial = 0; trial < 100000; ++trial) {
    const double angle = random.uniform({-20, 20});
    ASSERT_NEAR(portable::sin(angle), std::sin(angle), 2e-15);
    ASSERT_NEAR(portable::cos(angle), std::cos(angle), 2e-15);
    ASSERT_NEAR(portable::tan(angle / 20), std::tan(angle / 20), 1e-15);
    const double power = random.uniform({-1, 1}) * (trial % 2 == 0 ? 700 : 1);
    const double x = std::exp(power);
    ASSERT_DOUBLE_EQ(portable::exp(power), x);
    ASSERT_DOUBLE_EQ(portable::log(x), std::log(x));
  }
}

TEST(PortableMath, IsExactWhereNothingShouldChange) {
  EXPECT_EQ(portable::sin(0), 0);
  EXPECT_EQ(portable::cos(0), 1);
  EXPECT_EQ(portable::sin(-std::numbers::pi / 2), -1);
  EXPECT_EQ(portable::exp(0), 1);
  EXPECT_EQ(portable::log(1), 0);
  EXPECT_EQ(portable::exp(-1e300), 0);
  EXPECT_EQ(portable::exp(1e300), HUGE_VAL);
}

}  // namespace
}  // namespace onecopy::pipeline
