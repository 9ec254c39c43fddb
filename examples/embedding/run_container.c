// Runs a model that has one input and one output, from one file of raw elements into another. The
// app owns both buffers. A float32 input may have one open dimension. It needs only the
// execute-only library.

#include <edgewise/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void die(const char* subject, const char* problem) {
  fprintf(stderr, "%s: %s\n", subject, problem);
  exit(1);
}

static void check(ew_status status) {
  if (status != EW_OK) die("edgewise", ew_last_error());
}

static void* allocate(size_t bytes) {
  void* memory = malloc(bytes > 0 ? bytes : 1);
  if (!memory) die("malloc", "out of memory");
  return memory;
}

static void* read_all(const char* path, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) die(path, "cannot open it");
  *bytes = (size_t)ftell(file);
  void* data = allocate(*bytes);
  if (fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, *bytes, file) != *bytes) {
    die(path, "cannot read it");
  }
  fclose(file);
  return data;
}

// Gives an open dimension the size that `input->bytes` of float32 elements make it.
static void settle_shape(ew_tensor* input, int64_t* shape) {
  int64_t open_size = (int64_t)(input->bytes / sizeof(float));
  for (int32_t axis = 0; axis < input->rank; ++axis) {
    if (input->shape[axis] > 0) open_size /= input->shape[axis];
  }
  for (int32_t axis = 0; axis < input->rank; ++axis) {
    shape[axis] = input->shape[axis] == EW_DYNAMIC ? open_size : input->shape[axis];
  }
  input->shape = shape;
}

static void write_all(const char* path, ew_buffer buffer) {
  FILE* file = fopen(path, "wb");
  if (!file || fwrite(buffer.data, 1, buffer.bytes, file) != buffer.bytes || fclose(file) != 0) {
    die(path, "cannot write it");
  }
}

static ew_session* open_session(const char* path) {
  ew_options* options;
  check(ew_options_create(&options));
  check(ew_options_set_threads(options, 2));
  ew_model* model;
  check(ew_model_open(path, options, &model));
  ew_options_destroy(options);

  // Other threads could each make a session of the same model. A session keeps it alive.
  ew_session* session;
  check(ew_session_create(model, &session));
  ew_model_destroy(model);
  return session;
}

int main(int argc, char** argv) {
  if (argc < 4) {
    fputs("usage: run_container MODEL.ewm INPUT.raw OUTPUT.raw [PLUGIN ...]\n", stderr);
    return 2;
  }
  for (int i = 4; i < argc; ++i) check(ew_load_plugin(argv[i]));
  ew_session* session = open_session(argv[1]);

  const ew_tensor *inputs, *outputs;
  size_t input_count, output_count;
  check(ew_session_inputs(session, &inputs, &input_count));
  check(ew_session_outputs(session, &outputs, &output_count));
  if (input_count != 1 || output_count != 1) die(argv[1], "it must have one input and one output");

  ew_tensor input = inputs[0];
  void* elements = read_all(argv[2], &input.bytes);
  int64_t* shape = allocate((size_t)input.rank * sizeof(int64_t));
  input.data = elements;
  settle_shape(&input, shape);
  check(ew_session_prepare(session, &input, 1, &outputs, &output_count));
  const ew_buffer output = {allocate(outputs[0].bytes), outputs[0].bytes};
  check(ew_session_run_into(session, &input, 1, &output, 1));
  write_all(argv[3], output);

  free(elements);
  free(shape);
  free(output.data);
  ew_session_destroy(session);
  return 0;
}
