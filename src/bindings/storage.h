#pragma once

#include <memory>

#include "io/cache_set.h"

namespace onecopy::bindings {

// Python holds these through plain structs, so that threads never own a Python object.
struct HeldStorage {
  std::shared_ptr<const io::Storage> storage;
};

struct HeldBudget {
  std::shared_ptr<io::CacheBudget> budget;
};

struct HeldCacheSet {
  std::shared_ptr<const io::CacheSet> set;
};

}  // namespace onecopy::bindings
