/* sp-analyze symbolize */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "analyze/cli/analysis_options.h"
#include "analyze/cli/commands.h"
#include "analyze/symbolize/symbolizer.h"
#include "formats/base/text.h"

#define SPACES " \t\r\n"

enum {
    READ_SIZE = 1 << 16,
    LONGEST_WORD = 64,
};

static const char help[] =
    "Usage: sp-analyze symbolize [OPTION]... BINARY [ADDRESS]...\n"
    "Names code addresses, which are in hex, as addr2line takes them. Without any ADDRESS,\n"
    "it reads them from standard input. For each it prints a line of JSON, with the\n"
    "innermost inlined function first, and null for what is unknown:\n"
    "\n"
    "  "
    "{\"address\":\"0x1139\",\"frames\":[{\"function\":\"...\",\"symbol\":\"...\",\"file\":\"...\","
    "\"line\":7}]}\n"
    "\n" SP_BINARY_OPTIONS_HELP "  -h, --help           print this help\n";

struct session {
    struct sp_symbolizer *symbolizer;
    sp_named_frames frames;
    struct sp_buffer text;
};

static json_t *text_value(struct sp_buffer *scratch, const char *text)
{
    if (!text)
        return json_null();
    scratch->size = 0;
    sp_append_utf8(scratch, text);
    return json_string(sp_buffer_string(scratch));
}

static json_t *frames_value(struct session *session)
{
    json_t *frames = json_array();
    SP_FOR_EACH (frame, &session->frames) {
        json_t *value = json_pack("{s:o,s:o,s:o,s:o}", "function",
                                  text_value(&session->text, frame->name.function), "symbol",
                                  text_value(&session->text, frame->symbol), "file",
                                  text_value(&session->text, frame->file), "line",
                                  frame->line ? json_integer(frame->line) : json_null());
        if (json_array_append_new(frames, value) != 0) {
            json_decref(frames);
            return NULL;
        }
    }
    return frames;
}

static struct sp_error *output_error(void)
{
    return sp_error_os(errno, "cannot write to standard output");
}

static struct sp_error *answer(struct session *session, const char *word, size_t length)
{
    size_t prefix = length > 2 && word[0] == '0' && (word[1] | ' ') == 'x' ? 2 : 0;
    errno = 0;
    uint64_t address = strtoull(word, NULL, 16);
    if (!length || errno || prefix + strspn(word + prefix, "0123456789abcdefABCDEF") != length)
        return sp_error_bad_data("'%.*s' is not an address; write it in hex, such as 0x1139",
                                 (int)SP_MIN(length, LONGEST_WORD), word);
    session->frames.count = 0;
    SP_TRY(sp_symbolizer_resolve(session->symbolizer, address, &session->frames));
    json_t *line = json_pack("{s:o,s:o}", "address", json_sprintf("0x%" PRIx64, address), "frames",
                             frames_value(session));
    SP_TRY_ALLOC(line);
    /* json_dumps would leave out a key for which it has no memory, and not say so. */
    bool written = json_dumpf(line, stdout, JSON_COMPACT) == 0 && putchar('\n') != EOF;
    json_decref(line);
    if (ferror(stdout))
        return output_error();
    return written ? NULL : sp_error_no_memory();
}

/* Answers the whole words, and leaves an unfinished one in `input`. */
static struct sp_error *answer_words(struct session *session, struct sp_buffer *input, bool at_end)
{
    const char *word = sp_buffer_string(input);
    SP_TRY_ALLOC(word);
    if (strlen(word) != input->size)
        return sp_error_bad_data("standard input is not text; give addresses in hex");
    size_t length;
    while ((length = strcspn(word += strspn(word, SPACES), SPACES)) &&
           (word[length] || at_end || length > LONGEST_WORD)) {
        SP_TRY(answer(session, word, length));
        word += length;
    }
    memmove(input->data, word, input->size = length);
    return NULL;
}

/* Flushes before each read, so that a program can ask one address at a time through pipes. */
static struct sp_error *answer_input(struct session *session)
{
    SP_AUTO_BUFFER struct sp_buffer input = {0};
    for (ssize_t got = 1; got;) {
        uint8_t *room = sp_buffer_room(&input, READ_SIZE);
        SP_TRY_ALLOC(room);
        if (fflush(stdout) != 0)
            return output_error();
        got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, room, READ_SIZE));
        if (got < 0)
            return sp_error_os(errno, "cannot read standard input");
        input.size += (size_t)got;
        SP_TRY(answer_words(session, &input, !got));
    }
    return NULL;
}

static struct sp_error *symbolize(const struct sp_module_search *search, const char *path,
                                  char **addresses)
{
    SP_AUTO(sp_module_destroy) struct sp_module *module = NULL;
    SP_AUTO(sp_symbolizer_destroy) struct sp_symbolizer *symbolizer = NULL;
    SP_TRY(sp_module_open_path(search, path, &module));
    SP_TRY(sp_symbolizer_create(module, &symbolizer));
    struct session session = {.symbolizer = symbolizer};
    struct sp_error *error = *addresses ? NULL : answer_input(&session);
    for (; *addresses && !error; addresses++)
        error = answer(&session, *addresses, strlen(*addresses));
    sp_vector_free(&session.frames);
    sp_buffer_free(&session.text);
    if (!error && sp_symbolizer_problem(symbolizer))
        sp_cli_notice("warning: %s: %s", path, sp_symbolizer_problem(symbolizer));
    return error;
}

struct sp_error *sp_command_symbolize(int argc, char **argv, enum sp_exit_status *status)
{
    static const struct option long_options[] = {
        SP_BINARY_LONG_OPTIONS, {"help", no_argument, NULL, 'h'}, {0}};
    SP_AUTO_ANALYSIS_OPTIONS struct sp_analysis_options options = {0};
    (void)status;
    for (int option = 0; option != -1;) {
        SP_TRY(sp_next_option(argc, argv, ":h", long_options, &option));
        if (option == 'h') {
            fputs(help, stdout);
            return NULL;
        }
        SP_TRY(sp_analysis_option(&options, option, optarg));
    }
    if (optind == argc)
        return sp_error_usage("symbolize needs a BINARY");
    return symbolize(&options.ingest.search, argv[optind], argv + optind + 1);
}
