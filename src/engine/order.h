#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace onecopy::pipeline {

// A key has a sample's row in its low half. The high half tells its repeats apart, so each is transformed
// anew.
using Key = uint64_t;

inline uint32_t row_of(Key key) { return uint32_t(key); }

// An epoch is drawn from these samples.
struct Samples {
  std::vector<Key> keys;
  std::vector<float> aspects;   // height over width, or 0 if the record does not say
  std::vector<float> repeats;   // how often an epoch has each, on average; empty if once
  std::vector<double> weights;  // if given, an epoch is as many draws with replacement
};

struct Sampling {
  // This says what happens where the samples do not divide evenly.
  enum Remainder : uint8_t {
    kRepeat,       // the first ones come again, until all ranks have as many
    kDrop,         // every rank has as many whole batches
    kKeep,         // each comes once, and some ranks have one more
    kFillBatches,  // as kRepeat, until every batch is whole
  };

  // Returns how many samples this rank sees in `epoch`.
  [[nodiscard]] size_t count(const Samples& samples, uint64_t epoch) const;
  // Returns this rank's keys for `epoch`. Each batch_size of them in turn are a batch.
  [[nodiscard]] std::vector<Key> order(const Samples& samples, uint64_t epoch) const;

  size_t batch_size = 1;
  bool shuffle = false;
  bool groups_by_aspect = false;  // a batch holds one orientation, but for the leftovers
  Remainder remainder = kRepeat;
  uint64_t seed = 0;
  size_t rank = 0;
  size_t world_size = 1;
  // The flattest images come first, and ranks take turns at whole batches. It needs kKeep, and no shuffling.
  bool sorts_by_aspect = false;
};

}  // namespace onecopy::pipeline
