// The C API. Later releases add to it, and change nothing that is here. docs/embedding.md is the
// manual; session.h and compile.h describe the options in full.
#pragma once

#include "edgewise/plugin.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

/// After any but EW_OK, ew_last_error() says what went wrong. Handles stay usable. Later releases
/// may add kinds of failure, so compare with EW_OK to tell whether a call failed.
typedef int32_t ew_status;
enum {
  EW_OK = 0,
  /// A failure of none of the kinds below, such as a full disk.
  EW_ERROR = 1,
  /// The call itself is wrong: a pointer is null, or a buffer does not fit its tensor.
  EW_ERROR_ARGUMENT = 2,
  EW_ERROR_MEMORY = 3,
  /// A fault in Edgewise.
  EW_ERROR_INTERNAL = 4,
  /// The model or the request is valid, but Edgewise cannot do it.
  EW_ERROR_UNSUPPORTED = 5,
  /// A model or a container is damaged or ill-formed.
  EW_ERROR_INVALID_MODEL = 6,
  /// The tensors, the options or the name of a file are wrong.
  EW_ERROR_INPUT = 7,
  /// A device is missing or failed, and no other runtime was allowed to take its work.
  EW_ERROR_DEVICE = 8,
};

/// The message of this thread's latest failure. It is never NULL, and is valid until the next.
const char* ew_last_error(void);
/// The release, such as "0.1.0".
const char* ew_version(void);

/// The size of a dimension that the caller chooses.
#define EW_DYNAMIC (-1)

/// A dense row-major tensor, aligned to the size of its elements. It owns nothing.
typedef struct ew_tensor {
  const char* name;
  ew_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  /// NULL where a tensor is only described.
  const void* data;
  /// The size of `data`, or the size that it needs. It is 0 while a dimension is EW_DYNAMIC.
  size_t bytes;
} ew_tensor;

/// The caller's memory for one output.
typedef struct ew_buffer {
  void* data;
  size_t bytes;
} ew_buffer;

// Options. The setters copy their arguments, and most values are checked only when they are used.
// Every function that takes options also takes NULL, for the defaults.

typedef struct ew_options ew_options;
/// May be called on any thread that uses the model.
typedef void (*ew_notice_handler)(const char* text, void* context);

ew_status ew_options_create(ew_options** options);
/// Like the other destructors, it ignores NULL.
void ew_options_destroy(ew_options* options);

/// In order of preference, as in "gpu,dsp,cpu", or "auto".
ew_status ew_options_set_runtimes(ew_options* options, const char* list);
/// The instruction set to use, such as "neon". For ew_compile it may be a list, with commas.
ew_status ew_options_set_cpu(ew_options* options, const char* list);
/// Fixes the dimensions of a dynamic input.
ew_status ew_options_set_shape(ew_options* options, const char* input, const int64_t* shape,
                               int32_t rank);
/// Makes a tensor of an .onnx model an output, after the model's own.
ew_status ew_options_add_extra_output(ew_options* options, const char* tensor);
/// The most working memory that a session's plan may take, or 0 for no limit.
ew_status ew_options_set_memory_limit(ew_options* options, int64_t bytes);
/// What the CPU may multiply in: "float32", "float16", "bfloat16" or "fast". The default is the
/// container's own.
ew_status ew_options_set_precision(ew_options* options, const char* name);
/// Receives remarks that are not errors. With NULL they go to standard error.
ew_status ew_options_set_notice_handler(ew_options* options, ew_notice_handler handler,
                                        void* context);

// Only opening a model or a generator reads these.

/// For each session. 0 leaves it to the performance profile.
ew_status ew_options_set_threads(ew_options* options, int32_t threads);
/// From "burst" to "extreme_power_saver".
ew_status ew_options_set_perf_profile(ew_options* options, const char* name);
/// "auto", "float32" or "float16".
ew_status ew_options_set_gpu_precision(ew_options* options, const char* name);
/// Where devices keep their compiled programs.
ew_status ew_options_set_cache_dir(ew_options* options, const char* folder);
/// Unless `on` is 0, times every step of every run, for ew_session_profile_json.
ew_status ew_options_set_profile(ew_options* options, int32_t on);
/// For the model's random operators, and for ew_generator_start. The default is 0.
ew_status ew_options_set_seed(ew_options* options, uint64_t seed);

/// The most tokens that a generator's sequence may have. 0 is 2048, or the model's limit.
ew_status ew_options_set_context(ew_options* options, int64_t tokens);

// Only ew_generator_start reads these; see Sampling in generator.h.

/// The default is 64.
ew_status ew_options_set_max_tokens(ew_options* options, int64_t tokens);
/// The defaults are 0, 0 and 1, which take the likeliest token.
ew_status ew_options_set_sampling(ew_options* options, double temperature, int64_t top_k,
                                  double top_p);
ew_status ew_options_add_stop_token(ew_options* options, int32_t id);

// Only ew_compile reads these.

/// Bounds each dimension of a dynamic input. Both ends are included, and INT64_MAX sets no bound.
ew_status ew_options_set_shape_range(ew_options* options, const char* input, const int64_t* least,
                                     const int64_t* most, int32_t rank);
/// Times kernels on this machine for up to `seconds`. 0, the default, does not tune.
ew_status ew_options_set_tuning(ew_options* options, double seconds);
/// The family of GPUs to plan for: "adreno", "mali" or "generic".
ew_status ew_options_set_gpu(ew_options* options, const char* family);
/// The Snapdragon to plan for, such as "sm8650".
ew_status ew_options_set_soc(ew_options* options, const char* name);

/// Compiles an .onnx model, or replans an .ewm. The execute-only library lacks this function.
ew_status ew_compile(const char* model, const char* output, const ew_options* options);

/// Loads a library of custom operators, for the whole process. Loading it again does nothing.
ew_status ew_load_plugin(const char* path);
/// The same for operators that are linked into the program.
ew_status ew_register_plugin(const ew_plugin* plugin);

/// A model that is mapped and checked once, for sessions on any threads.
typedef struct ew_model ew_model;

/// Opens an .ewm container or, in the full library, an .onnx model.
ew_status ew_model_open(const char* path, const ew_options* options, ew_model** model);
/// The same from memory, which must stay as it is until the model and its sessions are destroyed. A
/// container that does not start on a multiple of 64 bytes is copied. An .onnx model must have no
/// external data.
ew_status ew_model_open_memory(const void* data, size_t bytes, const ew_options* options,
                               ew_model** model);
/// The same from a part of an open file, such as an asset within an APK. It is mapped if `offset`
/// is a multiple of 64, and otherwise copied. The descriptor may be closed afterwards.
ew_status ew_model_open_descriptor(int descriptor, int64_t offset, int64_t bytes,
                                   const ew_options* options, ew_model** model);
/// Its sessions stay usable.
void ew_model_destroy(ew_model* model);

/// Threads and working memory for a model. One thread at a time may use a session.
typedef struct ew_session ew_session;

ew_status ew_session_create(const ew_model* model, ew_session** session);
void ew_session_destroy(ew_session* session);

/// Describes the inputs. The list lasts as long as the session.
ew_status ew_session_inputs(ew_session* session, const ew_tensor** inputs, size_t* count);

// The lists of outputs that these give are valid until the next call of one of the four.

/// Describes the outputs: those of the latest run, if their shapes can change.
ew_status ew_session_outputs(ew_session* session, const ew_tensor** outputs, size_t* count);
/// Plans for the shapes of `inputs` if need be, and describes the outputs that they will give.
ew_status ew_session_prepare(ew_session* session, const ew_tensor* inputs, size_t input_count,
                             const ew_tensor** outputs, size_t* output_count);
/// Runs the model. Inputs are matched by name and read in place. The session owns the results.
ew_status ew_session_run(ew_session* session, const ew_tensor* inputs, size_t input_count,
                         const ew_tensor** outputs, size_t* output_count);
/// Runs the model into the caller's buffers, one for each output, in order. They may be larger than
/// they need be, and must not overlap the inputs or each other.
ew_status ew_session_run_into(ew_session* session, const ew_tensor* inputs, size_t input_count,
                              const ew_buffer* outputs, size_t output_count);

// The text that these give is valid until the next call of either.

/// The plan, as `edgewise inspect --json` prints it.
ew_status ew_session_plan_json(ew_session* session, const char** json);
/// The times so far, as `edgewise report` and `edgewise compile --profile` read them.
ew_status ew_session_profile_json(ew_session* session, const char** json);

/// A language model with its tokenizer and one sequence of tokens; see generator.h. One thread at a
/// time may use it. Texts are UTF-8, and those that it gives end in a zero that `bytes` leaves out.
/// Ids, texts and logits that it gives are each valid until it next gives the same kind.
typedef struct ew_generator ew_generator;

/// Opens an .ewm container or, in the full library, the folder of a language model.
ew_status ew_generator_open(const char* path, const ew_options* options, ew_generator** generator);
/// These open a container as ew_model_open_memory and ew_model_open_descriptor do.
ew_status ew_generator_open_memory(const void* data, size_t bytes, const ew_options* options,
                                   ew_generator** generator);
ew_status ew_generator_open_descriptor(int descriptor, int64_t offset, int64_t bytes,
                                       const ew_options* options, ew_generator** generator);
void ew_generator_destroy(ew_generator* generator);

/// With the tokens that the tokenizer puts around a text.
ew_status ew_generator_encode(ew_generator* generator, const char* text, size_t bytes,
                              const int32_t** ids, size_t* count);
/// Through the chat template. `messages` is JSON such as [{"role": "user", "content": "Hi"}].
/// `variables` is NULL, or a JSON object with more for the template. Both end in a zero.
ew_status ew_generator_encode_chat(ew_generator* generator, const char* messages,
                                   const char* variables, const int32_t** ids, size_t* count);
ew_status ew_generator_decode(ew_generator* generator, const int32_t* ids, size_t count,
                              const char** text, size_t* bytes);

/// Appends tokens, and gives the logits that follow the last. They last until the sequence changes.
ew_status ew_generator_feed(ew_generator* generator, const int32_t* ids, size_t count,
                            const float** logits, size_t* vocabulary_size);
/// Keeps only the first `count` tokens.
ew_status ew_generator_rewind(ew_generator* generator, int64_t count);

/// Makes the tokens the sequence, and starts a text that goes on from them.
ew_status ew_generator_start(ew_generator* generator, const int32_t* ids, size_t count,
                             const ew_options* options);
/// The next piece of that text, in whole characters. At its end, `text` is NULL.
ew_status ew_generator_next(ew_generator* generator, const char** text, size_t* bytes);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
// NOLINTEND(modernize-*,readability-identifier-naming)
