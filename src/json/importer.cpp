// A scan cuts the text into chunks of whole items, so any document streams. Threads parse the chunks, and
// their blocks are written in order. Three parsers write the same bytes, and a chunk goes to the first that
// takes it:
//   - Where its records have the same text between their values, that text is compared and not parsed.
//   - simdjson takes most others.
//   - The exact parser reads what Python reads, or says where the text is wrong.
// Numbers go from digits to scaled integers without becoming doubles.

#include "json/importer.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <future>
#include <map>
#include <mutex>
#include <vector>

#include "json/exact_parser.h"
#include "json/fast_parser.h"
#include "json/layout_parser.h"
#include "os/error.h"
#include "store/writer.h"

namespace onecopy::json {
namespace {

// Every thread takes the next chunk, parses it, and writes whichever blocks have their turn.
// Errors wait their turn too, so the one reported is the first in the file.
class Import {
 public:
  Import(const File& source, store::Writer& writer, const ImportOptions& options)
      : options_(options),
        text_(source, options.choose_transcoder),
        splitter_(text_, options.indexed, options.chunk_bytes, writer.next_table()),
        writer_(writer) {
    writer_.add_table(splitter_.root());
  }

  void run() {
    std::vector<std::future<void>> threads;
    threads.reserve(options_.threads);
    try {
      for (int i = 0; i < options_.threads; ++i)
        threads.push_back(std::async(std::launch::async, [&] { work(); }));
      for (auto& thread : threads) {
        while (thread.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
          if (options_.on_progress) options_.on_progress(bytes_read_);
        }
        thread.get();
      }
    } catch (...) {
      stop();
      throw;
    }
  }

 private:
  struct Parsed {
    uint32_t table = 0;
    std::shared_ptr<const store::TableSpec> child_spec;
    store::RowBlock block;
    std::exception_ptr error;
  };

  void stop() {
    const std::lock_guard lock(write_mutex_);
    stopped_ = true;
    turn_passed_.notify_all();
  }

  void work() {
    try {
      FastParser fast;
      store::Encoder encoder;
      while (!stopped_) {
        Parsed parsed;
        uint64_t turn = 0;
        try {
          std::optional<Chunk> chunk = take(turn);
          if (!chunk) return;
          parsed = parse(*chunk, fast, encoder);
        } catch (...) {
          parsed.error = std::current_exception();
        }
        write(turn, std::move(parsed));
      }
    } catch (...) {
      stop();
      throw;
    }
  }

  std::optional<Chunk> take(uint64_t& turn) {
    const std::lock_guard lock(read_mutex_);
    if (split_failed_) return std::nullopt;
    turn = chunks_taken_++;
    split_failed_ = true;  // stays so if next() throws
    std::optional<Chunk> chunk = splitter_.next();
    split_failed_ = false;
    bytes_read_ = text_.file_position();
    return chunk;
  }

  static Parsed parse(Chunk& chunk, FastParser& fast, store::Encoder& encoder) {
    const auto restarted_encoder = [&]() -> store::Encoder& {
      encoder.start_block(*chunk.spec);
      encoder.out().room(chunk.text.size() / 2);
      return encoder;
    };
    // The quickest first. Only the last one reads all of JSON, and says what is wrong with the rest.
    const bool is_parsed =
        parse_by_layout(chunk, restarted_encoder()) || fast.parse(chunk, restarted_encoder());
    if (!is_parsed) parse_exactly(chunk, restarted_encoder());
    return {chunk.table, chunk.child_spec, encoder.finish_block(), nullptr};
  }

  void write(uint64_t turn, Parsed parsed) {
    std::unique_lock lock(write_mutex_);
    waiting_.emplace(turn, std::move(parsed));
    while (auto next = waiting_.extract(chunks_written_)) {
      Parsed& ready = next.mapped();
      if (ready.error) std::rethrow_exception(ready.error);
      if (ready.child_spec) writer_.add_table(*ready.child_spec);
      writer_.append(ready.table, std::move(ready.block));
      ++chunks_written_;
      turn_passed_.notify_all();
    }
    // One slow thread must not make the others pile up blocks without bound.
    turn_passed_.wait(lock,
                      [&] { return stopped_ || turn < chunks_written_ + 4 * uint64_t(options_.threads); });
  }

  const ImportOptions& options_;
  std::atomic<bool> stopped_ = false;
  std::atomic<uint64_t> bytes_read_ = 0;

  std::mutex read_mutex_;
  TextSource text_;
  Splitter splitter_;
  uint64_t chunks_taken_ = 0;
  bool split_failed_ = false;

  std::mutex write_mutex_;
  std::condition_variable turn_passed_;
  store::Writer& writer_;
  std::map<uint64_t, Parsed> waiting_;
  uint64_t chunks_written_ = 0;
};

void add_document(const File& source, store::Writer& writer, const ImportOptions& options) {
  try {
    Import(source, writer, options).run();
  } catch (const SyntaxError& error) {
    TextSource text(source, options.choose_transcoder);
    fail(Fault::kBadInput, source.name(), ": ", describe_position(text, error.offset()), ": ", error.what());
  } catch (const store::TooManyRecords& error) {
    fail(Fault::kBadInput, source.name(), ": ", error.what());
  }
}

// Each index is sorted in memory, so more at once would raise the peak.
void finish(store::Writer& writer, const ImportOptions& options) {
  writer.finish(std::min(options.threads, 2));
}

}  // namespace

void import_json(const File& source, const File& target, const ImportOptions& options) {
  store::Writer writer(target);
  add_document(source, writer, options);
  finish(writer, options);
}

void import_json_members(const MemberFiles& members, const File& target, const ImportOptions& options) {
  const store::TableSpec spec{store::TableKind::kDict, {}};
  store::Writer writer(target);
  writer.add_table(spec);
  store::Encoder root;
  root.start_block(spec);
  uint64_t bytes_done = 0;
  for (const auto& [name, path] : members) {
    root.start_row();
    root.index_row(store::KeyDigest::of_text(as_bytes(name)));
    root.string(name);
    root.counted(store::Tag::kTable, writer.next_table());
    ImportOptions own = options;
    own.indexed.clear();
    own.on_progress = [&](uint64_t bytes) {
      if (options.on_progress) options.on_progress(bytes_done + bytes);
    };
    if (options.indexed.contains(name)) own.indexed[""] = options.indexed.at(name);
    const File source(path);
    add_document(source, writer, own);
    bytes_done += source.size();
  }
  writer.append(store::kRootTable, root.finish_block());
  finish(writer, options);
}

}  // namespace onecopy::json
