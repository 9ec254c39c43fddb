// Prints what a language model makes of a prompt, or of a chat if that is given as a JSON array. It
// needs only the execute-only library.

#include <edgewise/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(ew_status status) {
  if (status == EW_OK) return;
  fprintf(stderr, "edgewise: %s\n", ew_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  const int is_chat = argc == 4 && strcmp(argv[2], "--chat") == 0;
  if (argc != 3 && !is_chat) {
    fprintf(stderr, "usage: %s MODEL.ewm PROMPT\n   or: %s MODEL.ewm --chat JSON\n", argv[0],
            argv[0]);
    return 2;
  }
  ew_options* options = NULL;
  check(ew_options_create(&options));
  check(ew_options_set_max_tokens(options, 32));
  ew_generator* generator = NULL;
  check(ew_generator_open(argv[1], options, &generator));

  const int32_t* ids = NULL;
  size_t count = 0;
  check(is_chat ? ew_generator_encode_chat(generator, argv[3], NULL, &ids, &count)
                : ew_generator_encode(generator, argv[2], strlen(argv[2]), &ids, &count));
  check(ew_generator_start(generator, ids, count, options));
  for (;;) {
    const char* piece = NULL;
    size_t bytes = 0;
    check(ew_generator_next(generator, &piece, &bytes));
    if (!piece) break;
    fwrite(piece, 1, bytes, stdout);
    fflush(stdout);
  }
  ew_generator_destroy(generator);
  ew_options_destroy(options);
  return 0;
}
