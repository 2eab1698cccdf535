#pragma once

#include <mutex>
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
// writes. A name is looked for under each of `prefixes` in turn. A local archive stays open after its first
// read, unless the process holds `max_open_files` archives open already.
class ArchiveStorage : public Storage {
 public:
  ArchiveStorage(std::shared_ptr<const store::Store> index, std::vector<Shard> shards,
                 std::vector<std::string> prefixes, std::string shown, size_t max_open_files);
  ~ArchiveStorage() override;

  [[nodiscard]] std::string path_of(const std::string& name) const override;
  [[nodiscard]] Version version_of(const std::string& name) const override;
  Version read(const std::string& name, Buffer& content, SizeCheck check_size) const override;

 private:
  struct Member;
  struct KeptFile {
    std::mutex mutex;
    std::shared_ptr<const File> file;
  };

  [[nodiscard]] std::optional<Member> find(const std::string& name) const;
  [[nodiscard]] std::string hint() const;
  [[nodiscard]] std::shared_ptr<const File> open(const Shard& shard) const;
  void read_span(const Shard& shard, Span span, Buffer& content) const;
  void read_tar_data(const Member& member, Buffer& content) const;
  void read_zip_data(const Member& member, Buffer& content) const;

  std::shared_ptr<const store::Store> store_;
  store::Index index_;
  std::vector<Shard> shards_;
  std::vector<std::string> prefixes_;
  std::string shown_;
  size_t max_open_files_;
  mutable std::vector<KeptFile> kept_;  // one for each shard
};

}  // namespace onecopy::io
