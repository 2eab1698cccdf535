#include "yolo/listing.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "os/buffer.h"
#include "os/folder.h"
#include "store/hash.h"

namespace onecopy::yolo {
namespace {

constexpr std::string_view kLabelExtension = ".txt";
constexpr size_t kSamplesPerTask = 512;

bool has_extension(std::string_view name, std::string_view extension) {
  const auto matches = [](char found, char wanted) {
    return found == wanted || (found >= 'A' && found <= 'Z' && found - 'A' + 'a' == wanted);
  };
  return name.size() > extension.size() &&
         std::ranges::equal(name.substr(name.size() - extension.size()), extension, matches);
}

std::string_view stem_of(std::string_view name) { return name.substr(0, name.rfind('.')); }

std::string joined(const std::string& folder, const std::string& name) {
  std::string path;
  path.reserve(folder.size() + 1 + name.size());
  return std::move(path.append(folder).append("/").append(name));
}

struct ImageFolder {
  std::string path;
  std::vector<std::string> names;
  bool is_searched = false;  // otherwise a list named some of its images
};

struct PendingFolder {
  std::string path;
  std::vector<std::pair<uint64_t, uint64_t>> ancestors;  // the device and inode of each
};

// Returns its images, and adds its folders to `inner`.
ImageFolder search_folder(PendingFolder folder, std::span<const std::string> extensions,
                          std::vector<PendingFolder>& inner) {
  ImageFolder found{.path = folder.path, .names = {}, .is_searched = true};
  const FileStatus status = status_of(folder.path);
  const std::pair identity{status.device, status.inode};
  // A link back to a folder above it leads to nothing new.
  if (std::ranges::count(folder.ancestors, identity) != 0) return found;
  folder.ancestors.push_back(identity);
  for (FolderEntry& entry : list_folder(folder.path)) {
    const auto is_its_extension = [&](const std::string& each) { return has_extension(entry.name, each); };
    if (entry.is_folder) {
      inner.push_back({joined(folder.path, entry.name), folder.ancestors});
    } else if (std::ranges::any_of(extensions, is_its_extension)) {
      found.names.push_back(std::move(entry.name));
    }
  }
  return found;
}

std::vector<ImageFolder> search_folders(const ImageSources& sources, const Threads& threads) {
  std::vector<ImageFolder> found;
  std::vector<PendingFolder> level;
  level.reserve(sources.folders.size());
  for (const std::string& path : sources.folders) level.push_back({path, {}});
  while (!level.empty()) {
    const size_t first = found.size();
    found.resize(first + level.size());
    std::vector<std::vector<PendingFolder>> inner(level.size());
    threads.run(level.size(), [&](size_t i) {
      found[first + i] = search_folder(std::move(level[i]), sources.extensions, inner[i]);
    });
    level.clear();
    for (auto& folders : inner) std::ranges::move(folders, std::back_inserter(level));
  }
  return found;
}

void add_listed_files(std::span<const std::string> files, std::vector<ImageFolder>& folders) {
  std::map<std::string_view, size_t> positions;
  for (const std::string_view path : files) {
    const size_t slash = path.rfind('/');
    const auto [position, is_new] = positions.try_emplace(path.substr(0, slash), folders.size());
    if (is_new) folders.push_back({.path = std::string(position->first), .names = {}, .is_searched = false});
    folders[position->second].names.emplace_back(path.substr(slash + 1));
  }
}

// Sorted by stem. Of `a.txt` and `a.TXT`, the former comes first.
std::vector<std::string> label_names_in(const std::string& folder) {
  std::vector<std::string> names;
  if (status_of(folder).kind != FileStatus::Kind::kFolder) return names;
  for (FolderEntry& entry : list_folder(folder)) {
    if (has_extension(entry.name, kLabelExtension)) names.push_back(std::move(entry.name));
  }
  std::ranges::sort(names, [](const std::string& left, const std::string& right) {
    const auto order = stem_of(left) <=> stem_of(right);
    return order == 0 ? left > right : order < 0;
  });
  return names;
}

Listing pair_with_labels(const ImageFolder& images, const std::string& label_folder) {
  Listing listing;
  const std::vector<std::string> labels = label_names_in(label_folder);
  std::vector<bool> is_paired(labels.size());
  listing.samples.reserve(images.names.size());
  for (const std::string& name : images.names) {
    Sample& sample = listing.samples.emplace_back();
    sample.image = joined(images.path, name);
    const auto label = std::ranges::lower_bound(labels, stem_of(name), {}, stem_of);
    if (label == labels.end() || stem_of(*label) != stem_of(name)) continue;
    sample.label = joined(label_folder, *label);
    is_paired[label - labels.begin()] = true;
  }
  if (!images.is_searched) return listing;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (!is_paired[i]) listing.unpaired_labels.push_back(joined(label_folder, labels[i]));
  }
  return listing;
}

}  // namespace

Listing list_samples(const ImageSources& sources, const Threads& threads) {
  std::vector<ImageFolder> folders = search_folders(sources, threads);
  add_listed_files(sources.files, folders);
  std::vector<std::string> label_folders;
  label_folders.reserve(folders.size());
  for (const ImageFolder& folder : folders) label_folders.push_back(sources.label_folder_of(folder.path));
  // In train/, the search also went into labels/, whose files belong to images/.
  std::map<std::string_view, size_t> users;
  for (const std::string& labels : label_folders) ++users[labels];
  for (size_t i = 0; i < folders.size(); ++i) {
    if (folders[i].names.empty() && users[label_folders[i]] > 1) folders[i].is_searched = false;
  }

  std::vector<Listing> parts(folders.size());
  threads.run(folders.size(), [&](size_t i) { parts[i] = pair_with_labels(folders[i], label_folders[i]); });
  Listing listing;
  for (Listing& part : parts) {
    std::ranges::move(part.samples, std::back_inserter(listing.samples));
    std::ranges::move(part.unpaired_labels, std::back_inserter(listing.unpaired_labels));
  }
  std::ranges::sort(listing.samples, {}, &Sample::image);
  std::ranges::sort(listing.unpaired_labels);
  return listing;
}

Fingerprint fingerprint_of(const Listing& listing, const Threads& threads) {
  const std::span samples(listing.samples);
  std::vector<Fingerprint> parts((samples.size() + kSamplesPerTask - 1) / kSamplesPerTask);
  threads.run(parts.size(), [&](size_t part) {
    Buffer facts;
    const auto add = [&](const std::string& path) {
      const FileStatus status = path.empty() ? FileStatus() : status_of(path);
      facts.put(std::array{int64_t(path.size()), status.size, status.modified, status.changed});
      facts.append(as_bytes(path));
      parts[part].last_change = std::max(parts[part].last_change, status.changed);
    };
    const size_t first = part * kSamplesPerTask;
    for (const Sample& sample : samples.subspan(first, std::min(kSamplesPerTask, samples.size() - first))) {
      add(sample.image);
      add(sample.label);
    }
    parts[part].digest = store::hash128(facts.bytes());
  });
  Buffer digests;
  int64_t last_change = 0;
  for (const Fingerprint& part : parts) {
    digests.put(part.digest);
    last_change = std::max(last_change, part.last_change);
  }
  return {store::hash128(digests.bytes()), last_change};
}

}  // namespace onecopy::yolo
