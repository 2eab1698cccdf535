#pragma once

#include "io/cache_set.h"

namespace onecopy::io {

// Keeps what it reads from a slow storage, and asks that only whether a file has changed.
class CachedStorage : public Storage {
 public:
  CachedStorage(std::shared_ptr<const Storage> source, std::shared_ptr<const CacheSet> cache)
      : source_(std::move(source)), cache_(std::move(cache)) {}

  [[nodiscard]] std::string path_of(const std::string& name) const override { return source_->path_of(name); }
  [[nodiscard]] Version version_of(const std::string& name) const override {
    return source_->version_of(name);
  }

  Version read(const std::string& name, Buffer& content, SizeCheck check_size) const override {
    if (const auto entry = cache_->open(name); entry && entry->label().version == version_of(name)) {
      check_size(entry->size());
      content.resize(0);
      if (entry->read(0, entry->size(), content.extend(entry->size()))) return entry->label().version;
    }
    const Version version = source_->read(name, content, check_size);
    if (version != kNoVersion && cache_->accepts(name, content.size()))
      cache_->write(name, {version, {}}, content.bytes());
    return version;
  }

 private:
  std::shared_ptr<const Storage> source_;
  std::shared_ptr<const CacheSet> cache_;
};

}  // namespace onecopy::io
