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
#include "os/error.h"
#include "store/writer.h"

namespace onecopy::json {
namespace {

// Every thread takes the next chunk, parses it, and writes whichever blocks have their turn.
// Errors wait their turn too, so the one reported is the first in the file.
class Import {
 public:
  Import(const File& source, const File& target, const ImportOptions& options)
      : options_(options),
        text_(source),
        splitter_(text_, options.indexed, options.chunk_bytes),
        writer_(target) {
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
    writer_.finish();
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
    encoder.start_block(*chunk.spec);
    encoder.out().room(chunk.text.size() / 2);
    if (!fast.parse(chunk, encoder)) {
      encoder.start_block(*chunk.spec);
      parse_exactly(chunk, encoder);
    }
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
  store::Writer writer_;
  std::map<uint64_t, Parsed> waiting_;
  uint64_t chunks_written_ = 0;
};

}  // namespace

void import_json(const File& source, const File& target, const ImportOptions& options) {
  try {
    Import(source, target, options).run();
  } catch (const SyntaxError& error) {
    fail(Fault::kBadInput, source.name(), ": ", describe_position(source, error.offset()), ": ",
         error.what());
  }
}

}  // namespace onecopy::json
