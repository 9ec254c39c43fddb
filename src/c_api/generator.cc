#include "c_api/border.h"

using namespace edgewise;
using namespace edgewise::c_api;

struct ew_generator {  // NOLINT(readability-identifier-naming)
  Generator generator;
  std::vector<int32_t> ids;
  std::string text;
};

namespace {

template <typename T>
std::span<const T> list_of(const T* items, size_t count, std::string_view name) {
  return {count > 0 ? not_null(items, name) : items, count};
}

std::string_view text_of(const char* text, size_t bytes) {
  return {list_of(text, bytes, "text").data(), bytes};
}

/// Gives the items that `make` returns, or none if that fails.
template <typename T, typename Make>
ew_status give_items(ew_generator* generator, const T** items, size_t* count, const Make& make) {
  return status_of([&] {
    *not_null(items, "result") = nullptr;
    *not_null(count, "count") = 0;
    const std::span<const T> made = make(*not_null(generator, "generator"));
    *items = made.data();
    *count = made.size();
  });
}

GeneratorOptions generator_options(const ew_options* options) {
  if (options == nullptr) return {};
  const SessionOptions& session = options->session;
  return {session.threads, session.cpu, session.perf_profile, session.on_notice, options->context};
}

/// `source` gives a path or Bytes.
template <typename Source>
ew_status give_generator(const ew_options* options, ew_generator** generator,
                         const Source& source) {
  return status_of([&] {
    *not_null(generator, "generator") = nullptr;
    *generator = new ew_generator{Generator(source(), generator_options(options))};
  });
}

}  // namespace

ew_status ew_generator_open(const char* path, const ew_options* options, ew_generator** generator) {
  return give_generator(options, generator, [&] { return not_null(path, "path"); });
}

ew_status ew_generator_open_memory(const void* data, size_t bytes, const ew_options* options,
                                   ew_generator** generator) {
  return give_generator(options, generator, [&] { return borrow_argument(data, bytes); });
}

ew_status ew_generator_open_descriptor(int descriptor, int64_t offset, int64_t bytes,
                                       const ew_options* options, ew_generator** generator) {
  return give_generator(options, generator,
                        [&] { return map_file_part(descriptor, offset, bytes); });
}

void ew_generator_destroy(ew_generator* generator) { delete generator; }

ew_status ew_generator_encode(ew_generator* generator, const char* text, size_t bytes,
                              const int32_t** ids, size_t* count) {
  return give_items(generator, ids, count, [&](ew_generator& g) {
    return std::span(g.ids = g.generator.encode(text_of(text, bytes)));
  });
}

ew_status ew_generator_encode_chat(ew_generator* generator, const char* messages,
                                   const char* variables, const int32_t** ids, size_t* count) {
  return give_items(generator, ids, count, [&](ew_generator& g) {
    return std::span(g.ids = g.generator.encode_chat(not_null(messages, "messages"),
                                                     variables != nullptr ? variables : ""));
  });
}

ew_status ew_generator_decode(ew_generator* generator, const int32_t* ids, size_t count,
                              const char** text, size_t* bytes) {
  return give_items(generator, text, bytes, [&](ew_generator& g) {
    return std::span(g.text = g.generator.decode(list_of(ids, count, "ids")));
  });
}

ew_status ew_generator_feed(ew_generator* generator, const int32_t* ids, size_t count,
                            const float** logits, size_t* vocabulary_size) {
  return give_items(generator, logits, vocabulary_size,
                    [&](ew_generator& g) { return g.generator.feed(list_of(ids, count, "ids")); });
}

ew_status ew_generator_rewind(ew_generator* generator, int64_t count) {
  return status_of([&] { not_null(generator, "generator")->generator.rewind(count); });
}

ew_status ew_generator_start(ew_generator* generator, const int32_t* ids, size_t count,
                             const ew_options* options) {
  return status_of([&] {
    not_null(generator, "generator")
        ->generator.start(list_of(ids, count, "ids"),
                          options != nullptr ? options->sampling : Sampling());
  });
}

ew_status ew_generator_next(ew_generator* generator, const char** text, size_t* bytes) {
  return give_items(generator, text, bytes, [](ew_generator& g) {
    const std::optional<std::string> piece = g.generator.next();
    return piece ? std::span(g.text = *piece) : std::span<char>();
  });
}
