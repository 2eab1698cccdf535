// Object storage and web servers. Whoever embeds the core supplies the client.
#pragma once

#include <memory>
#include <optional>

#include "io/storage.h"

namespace onecopy::io {

struct Span {
  uint64_t offset;
  uint64_t size;
};

// Any number of threads may call. A file is `name` under `url`, or with no name the `url` itself. Both calls
// give its tag, which changes with its content, and is empty where the server has none.
class Fetcher {
 public:
  Fetcher() = default;
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  virtual ~Fetcher() = default;

  [[nodiscard]] virtual std::string tag(const std::string& url, const std::string& name) const = 0;
  // Replaces `content` with the file, or with what it has of `span`.
  virtual std::string get(const std::string& url, const std::string& name, std::optional<Span> span,
                          Buffer& content, SizeCheck check_size) const = 0;
};

class RemoteStorage : public Storage {
 public:
  RemoteStorage(std::shared_ptr<const Fetcher> fetcher, std::string url, std::string shown)
      : fetcher_(std::move(fetcher)), url_(std::move(url)), shown_(std::move(shown)) {}

  [[nodiscard]] std::string path_of(const std::string& name) const override;
  [[nodiscard]] Version version_of(const std::string& name) const override;
  Version read(const std::string& name, Buffer& content, SizeCheck check_size) const override;

 private:
  std::shared_ptr<const Fetcher> fetcher_;
  std::string url_;
  std::string shown_;
};

// With slashes for backslashes, and without empty parts or ".". Neither archives nor servers resolve those.
std::string normal_name(std::string_view name);

}  // namespace onecopy::io
