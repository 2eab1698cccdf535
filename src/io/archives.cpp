#include "io/archives.h"

#include <zlib.h>

#include <atomic>

#include "os/error.h"

namespace onecopy::io {
namespace {

// A zip's own numbers, and those of python/onecopy/_storage/members.py.
enum Method : int8_t { kEncrypted = -3, kFolder = -2, kTar = -1, kStored = 0, kDeflated = 8 };

constexpr size_t kZipHeaderBytes = 30;

void any_size(uint64_t /*bytes*/) {}

// How many archives this process keeps open.
std::atomic<size_t>& kept_count() {
  static std::atomic<size_t> count{0};
  return count;
}

[[noreturn]] void fail_as_changed(const Shard& shard) {
  fail(Fault::kStorage, shard.shown, ": it changed after the dataset was opened. Open the dataset again.");
}

void keep_only(Span span, Buffer& content) {
  std::memmove(content.data(), content.data() + span.offset, span.size);
  content.resize(span.size);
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
  uint32_t crc;     // of the content in a zip, and of the header in a tar
  uint64_t header;  // the bytes of a tar's header, which ends where the data starts
};

ArchiveStorage::ArchiveStorage(std::shared_ptr<const store::Store> index, std::vector<Shard> shards,
                               std::vector<std::string> prefixes, std::string shown, size_t max_open_files)
    : store_(std::move(index)),
      index_(store_->index(store::kRootTable, "key")),
      shards_(std::move(shards)),
      prefixes_(std::move(prefixes)),
      shown_(std::move(shown)),
      max_open_files_(max_open_files),
      kept_(shards_.size()) {}

ArchiveStorage::~ArchiveStorage() {
  for (const KeptFile& kept : kept_) {
    if (kept.file) --kept_count();
  }
}

// On NFS or Lustre, each open asks a server.
std::shared_ptr<const File> ArchiveStorage::open(const Shard& shard) const {
  KeptFile& kept = kept_[&shard - shards_.data()];
  const std::scoped_lock lock(kept.mutex);
  if (kept.file) return kept.file;
  auto file = std::make_shared<const File>(shard.location);
  if (++kept_count() <= max_open_files_) {
    kept.file = file;
  } else {
    --kept_count();
  }
  return file;
}

void ArchiveStorage::read_span(const Shard& shard, Span span, Buffer& content) const {
  std::string tag;
  try {
    if (shard.fetcher) {
      tag = shard.fetcher->get(shard.location, "", span, content, any_size);
    } else {
      const auto file = open(shard);
      content.resize(0);
      content.extend(file->read_at(span.offset, {content.room(span.size), span.size}));
      const FileStatus status = file->status();
      tag = std::to_string(status.size) + ' ' + std::to_string(status.modified);
    }
  } catch (const Error& error) {
    fail(Fault::kStorage, error.what());
  }
  if (tag != shard.tag) fail_as_changed(shard);
}

// Another tar may have the same size and time. The header shows that this place still has this member.
void ArchiveStorage::read_tar_data(const Member& member, Buffer& content) const {
  const Span whole{member.stored.offset - member.header, member.header + member.size};
  read_span(*member.shard, whole, content);
  if (content.size() != whole.size || crc32_z(0, content.data(), member.header) != member.crc)
    fail_as_changed(*member.shard);
  if (member.header != 0) keep_only({member.header, member.size}, content);
}

// A member's own header says how far behind it the data starts.
void ArchiveStorage::read_zip_data(const Member& member, Buffer& content) const {
  constexpr size_t kUsualExtraBytes = 128;
  const Shard& shard = *member.shard;
  const Span data = member.stored;
  read_span(shard, {data.offset, kZipHeaderBytes + member.name.size() + kUsualExtraBytes + data.size},
            content);
  if (content.size() < kZipHeaderBytes || !as_text(content.bytes()).starts_with("PK\3\4"))
    fail(Fault::kBadImage, "the archive is damaged there: it has no header");
  const size_t start =
      kZipHeaderBytes + load<uint16_t>(content.data() + 26) + load<uint16_t>(content.data() + 28);
  if (start + data.size > content.size()) return read_span(shard, {data.offset + start, data.size}, content);
  keep_only({start, data.size}, content);
}

std::optional<ArchiveStorage::Member> ArchiveStorage::find(const std::string& name) const {
  const auto number = [](const std::optional<store::Value>& value) {
    return value ? value->integer().value_or(0) : 0;
  };
  for (const std::string& prefix : prefixes_) {
    const std::string wanted = prefix + normal_name(name);
    const auto key = int64_t(crc32_z(0, as_bytes(wanted).data(), wanted.size()));
    for (const uint32_t row : index_.find(store::KeyDigest::of_integer(key))) {
      const auto [found, shard, offset, stored, size, method, crc, header] =
          members_of(store::Value(store_->row(store::kRootTable, row)), "name", "shard", "offset", "stored",
                     "size", "method", "crc", "header");
      if (!found || found->bytes() != wanted || number(method) == kFolder) continue;
      return Member{wanted,
                    &shards_.at(number(shard)),
                    {uint64_t(number(offset)), uint64_t(number(stored))},
                    uint64_t(number(size)),
                    number(method),
                    uint32_t(number(crc)),
                    uint64_t(number(header))};
    }
  }
  return std::nullopt;
}

// The usual cause of a missing member is a folder too many, or too few.
std::string ArchiveStorage::hint() const {
  const size_t last = store_->row_count(store::kRootTable) - 1;
  const auto [name] = members_of(store::Value(store_->row(store::kRootTable, last / 2)), "name");
  const auto [cp437] = members_of(store::Value(store_->row(store::kRootTable, last)), "cp437");
  std::string hint = name ? " (one that it has is " + name->bytes().value_or("") + ")." : ".";
  if (const std::string odd = cp437 ? cp437->bytes().value_or("") : ""; !odd.empty()) {
    hint += " Some of its names are not UTF-8, and were read as code page 437, such as " + odd +
            ". Pack it anew with UTF-8 names, as with 7z a -mcu.";
  }
  return hint;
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
  if (!member)
    fail(Fault::kMissingFile, shown_, ": it has no member ", prefixes_.front(), normal_name(name), hint());
  check_size(std::max(member->size, member->stored.size));
  if (member->method == kTar) {
    read_tar_data(*member, content);
    return member->version();
  }
  if (member->method == kStored) {
    read_zip_data(*member, content);
  } else if (member->method == kDeflated) {
    Buffer packed;
    read_zip_data(*member, packed);
    inflate_into(packed.bytes(), member->size, content);
  } else {
    // The image is sound, so it must not be skipped.
    fail(Fault::kStorage, member->shard->shown, ": its member ", member->name, " is ",
         member->method == kEncrypted ? "encrypted" : "compressed, and not with Deflate",
         ". Pack it anew, as with zip -0.");
  }
  if (content.size() != member->size || crc32_z(0, content.data(), content.size()) != member->crc)
    fail(Fault::kBadImage, "the archive is damaged there: its checksum or its size is wrong");
  return member->version();
}

}  // namespace onecopy::io
