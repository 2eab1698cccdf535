#pragma once

#include <vector>

#include "io/remote.h"
#include "store/reader.h"
#include "store/value.h"

namespace onecopy::io {

// One zip or tar, as it was when its members were listed.
struct Shard {
  std::string location;
  std::string shown;
  std::shared_ptr<const Fetcher> fetcher;  // null for a local file
  std::string tag;                         // the server's, or else "<size> <time of modification>"
  Version version;
};

// Reads the members of archives in place. `index` is the list that python/onecopy/_storage/archive_index.py
// writes. A name is looked for under each of `prefixes` in turn.
class ArchiveStorage : public Storage {
 public:
  ArchiveStorage(std::shared_ptr<const store::Store> index, std::vector<Shard> shards,
                 std::vector<std::string> prefixes, std::string shown);

  [[nodiscard]] std::string path_of(const std::string& name) const override;
  [[nodiscard]] Version version_of(const std::string& name) const override;
  Version read(const std::string& name, Buffer& content, SizeCheck check_size) const override;

 private:
  struct Member;

  [[nodiscard]] std::optional<Member> find(const std::string& name) const;
  [[nodiscard]] std::string example() const;

  std::shared_ptr<const store::Store> store_;
  store::Index index_;
  std::vector<Shard> shards_;
  std::vector<std::string> prefixes_;
  std::string shown_;
};

}  // namespace onecopy::io
