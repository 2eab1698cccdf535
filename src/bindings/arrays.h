#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <vector>

#include "bindings/bindings.h"

namespace onecopy::bindings {

// An array over `data`, which `owner` keeps alive.
template <typename T, typename Owner>
nb::object array_over(T* data, std::initializer_list<size_t> shape, std::shared_ptr<Owner> owner) {
  const nb::capsule capsule(new std::shared_ptr<void>(std::move(owner)),
                            [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, T>(data, shape, capsule));
}

template <typename T, typename Item>
nb::object array_of(std::vector<Item> items, std::initializer_list<size_t> shape) {
  items.reserve(1);  // even an empty array needs an address
  auto owner = std::make_shared<std::vector<Item>>(std::move(items));
  return array_over(reinterpret_cast<T*>(owner->data()), shape, owner);
}

}  // namespace onecopy::bindings
