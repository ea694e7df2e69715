/* What a recorded program may write to the agent's channel. The input is a byte of options, then
 * slots, each a 16-bit length and that many bytes. A length of 0 ends a round. */
#include "formats/base/cursor.h"
#include "formats/channel/writer.h"
#include "formats/spool/encoder.h"
#include "recorder/backend/preload/translator.h"
#include "tests/fuzz/support.h"

enum {
    CHANNEL_SIZE = 256 << 10,
};

static struct sp_error *discard_chunk(struct sp_chunk_sink *sink, struct sp_chunk *chunk)
{
    (void)sink;
    sp_chunk_destroy(chunk);
    return NULL;
}

static void fill_slots(const struct sp_channel *channel, struct sp_cursor *input)
{
    for (size_t size; (size = sp_cursor_u16(input));) {
        struct sp_cursor message = sp_cursor_slice(input, SP_MIN(size, sp_cursor_left(input)));
        struct sp_slot slot;
        if (sp_channel_claim(channel, size % SP_POOL_COUNT, size, 0, &slot)) {
            memcpy(slot.message, message.data, message.size);
            *slot.state = SP_SLOT_READY;
        }
    }
}

/* The records go on into a spool, as they do in sp-rec: no message may make that fail. */
static void run_round(const struct sp_channel *channel, struct sp_translator *translator,
                      struct sp_encoder *encoder, bool last)
{
    sp_fuzz_must(sp_translator_begin_round(translator));
    sp_fuzz_must(sp_channel_drain(channel, &translator->inbox));
    sp_fuzz_must(sp_translate(translator, last ? UINT64_MAX : translator->now_ns + 1000));
    sp_fuzz_must(sp_report_losses(translator, channel->header->losses, 0));
    sp_fuzz_must(sp_review_processes(translator, last));
    SP_FOR_EACH (record, &translator->records)
        sp_fuzz_must(sp_encoder_add(encoder, record));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static _Alignas(64) uint8_t memory[CHANNEL_SIZE];
    struct sp_channel channel;
    memset(memory, 0, sizeof memory);
    sp_channel_lay_out(&channel, memory, sizeof memory);

    struct sp_cursor input = sp_cursor_over(data, size);
    uint8_t options = sp_cursor_u8(&input);
    struct sp_translator translator = {.options = {.timer_period_ns = options & 1 ? 1000000 : 0,
                                                   .heap_interval = options & 2 ? 4096 : 0,
                                                   .regions = options & 4,
                                                   .stack_size = 1024,
                                                   .heap_event = 1}};
    struct sp_chunk_sink sink = {discard_chunk};
    SP_AUTO(sp_encoder_destroy) struct sp_encoder *encoder = NULL;
    sp_fuzz_must(sp_encoder_create(&(struct sp_recording){.arch = SP_ARCH_HOST}, &sink, &encoder));
    while (sp_cursor_left(&input)) {
        fill_slots(&channel, &input);
        run_round(&channel, &translator, encoder, !sp_cursor_left(&input));
    }
    sp_translator_free(&translator);
    return 0;
}
