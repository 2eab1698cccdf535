#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "os/file.h"

namespace onecopy {

inline Bytes as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <typename T>
  requires std::has_unique_object_representations_v<T>
Bytes bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Growable bytes. Unlike a vector it never zeroes them, so room that goes unused costs no memory.
class Buffer {
 public:
  Buffer() = default;
  ~Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }

  [[nodiscard]] uint8_t* data() const noexcept { return data_.get(); }
  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] Bytes bytes(size_t from = 0) const noexcept { return {data() + from, size_ - from}; }

  // Room for `count` more bytes after the end; the size stays.
  uint8_t* room(size_t count) {
    if (count > capacity_ - size_) grow(size_ + count);
    return data() + size_;
  }
  uint8_t* extend(size_t count) {
    uint8_t* start = room(count);
    size_ += count;
    return start;
  }
  void resize(size_t size) {
    if (size > capacity_) grow(size);
    size_ = size;
  }
  void append(Bytes bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }
  template <typename T>
  void put(const T& value) {
    std::memcpy(extend(sizeof value), &value, sizeof value);
  }
  void insert(size_t at, Bytes bytes) {
    if (bytes.empty()) return;
    const size_t tail = size_ - at;
    extend(bytes.size());
    std::memmove(data() + at + bytes.size(), data() + at, tail);
    std::memcpy(data() + at, bytes.data(), bytes.size());
  }

 private:
  [[gnu::noinline]] void grow(size_t needed) {
    const size_t capacity = std::max({needed, capacity_ * 2, size_t{256}});
    auto larger = std::make_unique_for_overwrite<uint8_t[]>(capacity);
    if (size_ != 0) std::memcpy(larger.get(), data(), size_);
    data_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<uint8_t[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace onecopy
