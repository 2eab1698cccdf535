#include "io/archives.h"

#include <zlib.h>

#include "os/error.h"

namespace onecopy::io {
namespace {

// A zip's own numbers, and one of ours.
enum Method : int8_t { kTar = -1, kStored = 0, kDeflated = 8 };

constexpr size_t kZipHeaderBytes = 30;

void any_size(uint64_t /*bytes*/) {}

void read_span(const Shard& shard, Span span, Buffer& content) {
  std::string tag;
  try {
    if (shard.fetcher) {
      tag = shard.fetcher->get(shard.location, "", span, content, any_size);
    } else {
      const File file(shard.location);
      content.resize(0);
      content.extend(file.read_at(span.offset, {content.room(span.size), span.size}));
      const FileStatus status = file.status();
      tag = std::to_string(status.size) + ' ' + std::to_string(status.modified);
    }
  } catch (const Error& error) {
    fail(Fault::kStorage, error.what());
  }
  if (tag != shard.tag)
    fail(Fault::kStorage, shard.shown, ": it changed after the dataset was opened. Open the dataset again.");
}

// A member's own header says how far behind it the data starts.
void read_zip_data(const Shard& shard, Span data, size_t name_bytes, Buffer& content) {
  constexpr size_t kUsualExtraBytes = 128;
  read_span(shard, {data.offset, kZipHeaderBytes + name_bytes + kUsualExtraBytes + data.size}, content);
  if (content.size() < kZipHeaderBytes || !as_text(content.bytes()).starts_with("PK\3\4"))
    fail(Fault::kBadImage, "the archive is damaged there: it has no header");
  const size_t start =
      kZipHeaderBytes + load<uint16_t>(content.data() + 26) + load<uint16_t>(content.data() + 28);
  if (start + data.size > content.size()) return read_span(shard, {data.offset + start, data.size}, content);
  std::memmove(content.data(), content.data() + start, data.size);
  content.resize(data.size);
}

void inflate_into(Bytes packed, size_t size, Buffer& content) {
  z_stream stream{};
  content.resize(0);
  stream.next_in = const_cast<uint8_t*>(packed.data());
  stream.avail_in = uInt(packed.size());
  stream.next_out = content.room(size + 1);
  stream.avail_out = uInt(size + 1);
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  inflate(&stream, Z_FINISH);  // the caller checks what came out
  content.resize(stream.total_out);
  inflateEnd(&stream);
}

}  // namespace

struct ArchiveStorage::Member {
  [[nodiscard]] Version version() const {
    return shard->version == kNoVersion ? kNoVersion : store::mix(shard->version + stored.offset);
  }

  std::string name;
  const Shard* shard;
  Span stored;  // in a zip, the offset is that of its header
  uint64_t size;
  int64_t method;
  uint32_t crc;
};

ArchiveStorage::ArchiveStorage(std::shared_ptr<const store::Store> index, std::vector<Shard> shards,
                               std::vector<std::string> prefixes, std::string shown)
    : store_(std::move(index)),
      index_(store_->index(store::kRootTable, "key")),
      shards_(std::move(shards)),
      prefixes_(std::move(prefixes)),
      shown_(std::move(shown)) {}

std::optional<ArchiveStorage::Member> ArchiveStorage::find(const std::string& name) const {
  const auto number = [](const std::optional<store::Value>& value) {
    return value ? value->integer().value_or(0) : 0;
  };
  for (const std::string& prefix : prefixes_) {
    const std::string wanted = prefix + normal_name(name);
    const auto key = int64_t(crc32_z(0, as_bytes(wanted).data(), wanted.size()));
    for (const uint32_t row : index_.find(store::KeyDigest::of_integer(key))) {
      const auto [found, shard, offset, stored, size, method, crc] =
          members_of(store::Value(store_->row(store::kRootTable, row)), "name", "shard", "offset", "stored",
                     "size", "method", "crc");
      if (!found || found->bytes() != wanted) continue;
      return Member{wanted,
                    &shards_.at(number(shard)),
                    {uint64_t(number(offset)), uint64_t(number(stored))},
                    uint64_t(number(size)),
                    number(method),
                    uint32_t(number(crc))};
    }
  }
  return std::nullopt;
}

// The usual cause of a missing member is a folder too many, or too few.
std::string ArchiveStorage::example() const {
  const size_t rows = store_->row_count(store::kRootTable);
  const auto [name] = members_of(store::Value(store_->row(store::kRootTable, (rows - 1) / 2)), "name");
  return name ? " (one that it has is " + name->bytes().value_or("") + ")" : "";
}

std::string ArchiveStorage::path_of(const std::string& name) const {
  const auto member = find(name);
  return member ? member->shard->shown + '/' + member->name : shown_ + '/' + normal_name(name);
}

Version ArchiveStorage::version_of(const std::string& name) const {
  const auto member = find(name);
  return member ? member->version() : kNoVersion;
}

Version ArchiveStorage::read(const std::string& name, Buffer& content, SizeCheck check_size) const {
  const auto member = find(name);
  if (!member) {
    fail(Fault::kMissingFile, shown_, ": it has no member ", prefixes_.front(), normal_name(name), example(),
         ".");
  }
  check_size(std::max(member->size, member->stored.size));
  if (member->method == kTar) {
    read_span(*member->shard, member->stored, content);
  } else if (member->method == kStored) {
    read_zip_data(*member->shard, member->stored, member->name.size(), content);
  } else {
    Buffer packed;
    read_zip_data(*member->shard, member->stored, member->name.size(), packed);
    inflate_into(packed.bytes(), member->size, content);
  }
  if (content.size() != member->size ||
      (member->method != kTar && crc32_z(0, content.data(), content.size()) != member->crc))
    fail(Fault::kBadImage, "the archive is damaged there: its checksum or its size is wrong");
  return member->version();
}

}  // namespace onecopy::io
