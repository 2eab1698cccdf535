#pragma once

#include <array>
#include <cstddef>

namespace onecopy::image {

using Point = std::array<double, 2>;  // x and y

// This is a projective map of the plane, by rows.
struct Matrix {
  std::array<double, 9> m{1, 0, 0, 0, 1, 0, 0, 0, 1};

  static Matrix shift(double x, double y) { return {{1, 0, x, 0, 1, y, 0, 0, 1}}; }
  static Matrix linear(double a, double b, double c, double d) { return {{a, b, 0, c, d, 0, 0, 0, 1}}; }

  [[nodiscard]] bool is_affine() const { return m[6] == 0 && m[7] == 0 && m[8] == 1; }
  [[nodiscard]] bool keeps_axes() const { return is_affine() && m[1] == 0 && m[3] == 0; }
  [[nodiscard]] double row_times(size_t row, Point point) const {
    return m[3 * row] * point[0] + m[3 * row + 1] * point[1] + m[3 * row + 2];
  }
  Point operator()(Point point) const {
    const Point flat{row_times(0, point), row_times(1, point)};
    if (is_affine()) return flat;
    return {flat[0] / row_times(2, point), flat[1] / row_times(2, point)};
  }

  // `first` is applied first.
  Matrix operator*(const Matrix& first) const {
    Matrix product;
    for (size_t at = 0; at < 9; ++at) {
      const double* row = &m[at / 3 * 3];
      const double* column = &first.m[at % 3];
      product.m[at] = row[0] * column[0] + row[1] * column[3] + row[2] * column[6];
    }
    return product;
  }

  [[nodiscard]] double determinant() const {
    return m[0] * cofactor(0, 0) + m[1] * cofactor(0, 1) + m[2] * cofactor(0, 2);
  }
  [[nodiscard]] Matrix inverse() const {
    Matrix inverted;
    for (size_t at = 0; at < 9; ++at) inverted.m[at] = cofactor(at % 3, at / 3) / determinant();
    if (is_affine()) inverted.m[8] = 1;
    return inverted;
  }

 private:
  [[nodiscard]] double cofactor(size_t row, size_t column) const {
    const auto at = [&](size_t down, size_t right) { return m[(row + down) % 3 * 3 + (column + right) % 3]; };
    return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  }
};

}  // namespace onecopy::image
