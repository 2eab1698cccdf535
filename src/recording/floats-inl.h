// These are Kernels::to_floats, widen and scale. kernels.cpp includes this once for each instruction set.

// This applies a scaling to values that are all of one channel, or of the three in turn.
class Scaler {
 public:
  static constexpr int kInterleaved = -1;

  Scaler(const Scaling& scaling, int channel) : factor_(scaling.factor), divisor_(scaling.divisor) {
    for (size_t at = 0; at < kInts + 2; ++at) {
      const size_t own = channel == kInterleaved ? at % 3 : channel;
      means_[at] = scaling.mean[own];
      deviations_[at] = scaling.deviation[own];
      has_deviation_ = has_deviation_ || deviations_[at] != 1;
    }
  }

  // It takes at least a vector of values, and may work in place.
  template <typename Value>
  void run(const Value* in, size_t count, float* out) const {
    const FloatTag d;
    const FloatVec factor = floats(factor_);
    const FloatVec divisor = floats(divisor_);
    const bool has_divisor = divisor_ != 1;
    const auto scaled = [&](size_t at, size_t phase) HWY_ATTR __attribute__((always_inline)) {
      FloatVec values = hn::Mul(load(in + at), factor);
      if (has_divisor) values = hn::Div(values, divisor);
      values = hn::Sub(values, hn::LoadU(d, means_ + phase));
      return has_deviation_ ? hn::Div(values, hn::LoadU(d, deviations_ + phase)) : values;
    };
    // The last vector overlaps the one before, so it is read before that is written.
    const size_t end = count - kInts;
    const FloatVec last = scaled(end, end % 3);
    size_t at = 0;
    for (; at + 2 * kInts < end; at += 3 * kInts) {
#pragma GCC unroll 3
      for (size_t step = 0; step < 3 * kInts; step += kInts)
        hn::StoreU(scaled(at + step, step % 3), d, out + at + step);
    }
    for (; at < end; at += kInts) hn::StoreU(scaled(at, at % 3), d, out + at);
    hn::StoreU(last, d, out + end);
  }

 private:
  static HWY_INLINE FloatVec load(const float* values) { return hn::LoadU(FloatTag(), values); }
  static HWY_INLINE FloatVec load(const uint8_t* values) { return to_floats(load_as_ints(values)); }

  float factor_;
  float divisor_;
  bool has_deviation_ = false;
  // A vector that starts at channel c finds its own from place c on.
  float means_[kInts + 2];
  float deviations_[kInts + 2];
};

inline void planes_to_floats(const Planes& in, const Scaling& scaling, bool interleaves, float* out) {
  const size_t width = in.size.width;
  if (width < kInts) return scalar_kernels().to_floats(in, scaling, interleaves, out);
  if (interleaves && in.count == 3) {
    const Scaler scaler(scaling, Scaler::kInterleaved);
    const auto join = image::kernels().join;
    const auto joined = take_memory(3 * width);
    for (int y = 0; y < in.size.height; ++y, out += 3 * width) {
      join(in.row(y), width, joined.get());
      scaler.run(joined.get(), 3 * width, out);
    }
    return;
  }
  for (int channel = 0; channel < in.count; ++channel) {
    const Scaler scaler(scaling, channel);
    for (int y = 0; y < in.size.height; ++y, out += width) scaler.run(in[channel].row(y), width, out);
  }
}

template <typename Value, auto kPlainForm>
void scale_values(const Value* in, size_t pixels, const Scaling& scaling, bool interleaves, float* out) {
  if (pixels < kInts) return (scalar_kernels().*kPlainForm)(in, pixels, scaling, interleaves, out);
  if (interleaves) return Scaler(scaling, Scaler::kInterleaved).run(in, 3 * pixels, out);
  for (int channel = 0; channel < 3; ++channel)
    Scaler(scaling, channel).run(in + channel * pixels, pixels, out + channel * pixels);
}

inline void use_floats(Kernels& all) {
  all.to_floats = planes_to_floats;
  all.widen = scale_values<uint8_t, &Kernels::widen>;
  all.scale = scale_values<float, &Kernels::scale>;
}
