#include "formats/spool/sample_codec.h"

#include <assert.h>

#include "formats/base/map.h"
#include "formats/spool/python_frames.h"
#include "formats/spool/words.h"

enum {
    SLOT_COUNT = 1024,
    WINDOW_SIZE = 2 * SP_MAX_STACK_BYTES,
    WINDOW_HEADROOM = SP_MAX_STACK_BYTES / 2,
};
#define ALL_REGISTERS ((UINT64_C(1) << SP_MAX_REGISTERS) - 1)

/* What is known of one thread. The window keeps words below the last stack pointer too: a call
 * that is made again leaves the same words in the same place. */
struct slot {
    uint64_t registers[SP_MAX_REGISTERS + 1]; /* the known ones, then the sample's ip */
    bool placed;
    uint64_t window_address;
    size_t used_from, used_to; /* the rest of the window counts as zero, but is left untouched */
    size_t far_size;
    uint8_t window[WINDOW_SIZE];
    uint8_t far_words[SP_MAX_FAR_STACK_BYTES];
};

struct sp_sample_codec {
    unsigned stack_pointer;
    bool fresh;
    struct sp_word_memory memory;
    struct slot *slots[SLOT_COUNT];
    struct sp_map slot_by_tid;
    uint64_t chains[2 * SP_MAX_CHAIN_LENGTH];
    uint32_t red_zone[SP_RED_ZONE_WORDS];
};

struct sp_error *sp_sample_codec_create(enum sp_arch arch, struct sp_sample_codec **codec)
{
    SP_TRY_ALLOC(*codec = calloc(1, sizeof **codec));
    (*codec)->stack_pointer = sp_arch_sp(arch);
    (*codec)->fresh = true;
    return NULL;
}

void sp_sample_codec_destroy(struct sp_sample_codec *codec)
{
    if (!codec)
        return;
    for (size_t i = 0; i < SLOT_COUNT; i++)
        free(codec->slots[i]);
    sp_map_free(&codec->slot_by_tid);
    free(codec);
}

void sp_sample_codec_reset(struct sp_sample_codec *codec)
{
    if (codec->fresh)
        return;
    codec->fresh = true;
    memset(&codec->memory, 0, sizeof codec->memory);
    for (size_t i = 0; i < SLOT_COUNT; i++)
        if (codec->slots[i])
            memset(codec->slots[i], 0, offsetof(struct slot, window));
    sp_map_free(&codec->slot_by_tid);
}

static struct slot *use_slot(struct sp_sample_codec *codec, size_t index)
{
    codec->fresh = false;
    if (!codec->slots[index] && (codec->slots[index] = malloc(sizeof(struct slot))))
        memset(codec->slots[index], 0, offsetof(struct slot, window));
    return codec->slots[index];
}

/* Where the sample's stack lies in the window, which moves if it has to. */
static uint8_t *place_stack(const struct sp_sample_codec *codec, struct slot *slot,
                            const struct sp_sample_record *sample)
{
    size_t size = sample->stack.size;
    bool known = sample->register_mask >> codec->stack_pointer & 1;
    uint64_t address = known ? sample->registers[codec->stack_pointer] : 0;
    uint64_t from = address - slot->window_address;
    if (!slot->placed || from > WINDOW_SIZE - size) {
        from = WINDOW_SIZE - WINDOW_HEADROOM - size;
        slot->placed = true;
        slot->window_address = address - from;
        slot->used_from = slot->used_to = from;
    }
    if (from < slot->used_from) {
        memset(slot->window + from, 0, slot->used_from - from);
        slot->used_from = from;
    }
    if (from + size > slot->used_to) {
        memset(slot->window + slot->used_to, 0, from + size - slot->used_to);
        slot->used_to = from + size;
    }
    return slot->window + from;
}

static void encode_chain(struct sp_sample_codec *codec, const uint64_t *chain, size_t length,
                         struct sp_buffer *body, struct sp_buffer *literals)
{
    memset(codec->chains, 0, length * sizeof *chain);
    sp_words_encode(&codec->memory, codec->chains, chain, length, body, literals);
}

static void encode_red_zone(const uint32_t *distances, struct sp_buffer *body)
{
    unsigned mask = 0;
    for (unsigned i = 0; i < SP_RED_ZONE_WORDS; i++)
        mask |= distances[i] ? 1U << i : 0;
    sp_buffer_varint(body, mask);
    for (; mask; mask &= mask - 1)
        sp_buffer_varint(body, distances[__builtin_ctz(mask)]);
}

/* The words come from the stack's top down, so they start as those of the last time did. */
static void encode_far_stack(struct slot *slot, const struct sp_far_stack *far,
                             struct sp_buffer *body)
{
    assert(far->words.size <= SP_MAX_FAR_STACK_BYTES);
    size_t kept = 0, most = SP_MIN(slot->far_size, far->words.size);
    while (kept < most && slot->far_words[kept] == far->words.data[kept])
        kept++;
    size_t added = far->words.size - kept;
    const uint64_t fields[] = {far->delay_ns, far->intact_size, kept, added};
    for (size_t i = 0; i < SP_COUNT_OF(fields); i++)
        sp_buffer_varint(body, fields[i]);
    sp_buffer_append(body, far->words.data + kept, added);
    memcpy(slot->far_words + kept, far->words.data + kept, added);
    slot->far_size = far->words.size;
}

struct sp_error *sp_sample_encode(struct sp_sample_codec *codec, uint32_t tid,
                                  const struct sp_sample_record *sample, struct sp_buffer *body,
                                  struct sp_buffer *literals)
{
    if (sample->stack.size > SP_MAX_STACK_BYTES || sample->register_mask > ALL_REGISTERS ||
        SP_MAX(sample->kernel_chain_length, sample->user_chain_length) > SP_MAX_CHAIN_LENGTH)
        return sp_error_new("a sample's stack or call chain is past the spool's limits");
    size_t known_threads = codec->slot_by_tid.count;
    struct sp_map_entry *entry = sp_map_insert(&codec->slot_by_tid, tid);
    SP_TRY_ALLOC(entry);
    if (codec->slot_by_tid.count > known_threads)
        entry->value = known_threads % SLOT_COUNT;
    struct slot *slot = use_slot(codec, entry->value);
    SP_TRY_ALLOC(slot);

    const uint64_t fields[] = {sample->event,
                               sample->flags,
                               sample->weight,
                               sample->register_mask,
                               sample->heap_address,
                               sample->heap_size,
                               (uint32_t)(sample->cpu + 1),
                               entry->value,
                               sample->kernel_chain_length,
                               sample->user_chain_length,
                               sample->stack.size};
    for (size_t i = 0; i < SP_COUNT_OF(fields); i++)
        sp_buffer_varint(body, fields[i]);

    uint64_t registers[SP_MAX_REGISTERS + 1];
    size_t count = 0;
    for (uint64_t mask = sample->register_mask; mask; mask &= mask - 1)
        registers[count++] = sample->registers[__builtin_ctzll(mask)];
    registers[count++] = sample->ip;
    sp_words_encode(&codec->memory, slot->registers, registers, count, body, literals);
    encode_chain(codec, sample->kernel_chain, sample->kernel_chain_length, body, literals);
    encode_chain(codec, sample->user_chain, sample->user_chain_length, body, literals);
    if (sample->stack.size) {
        uint8_t *stack = place_stack(codec, slot, sample);
        size_t words = sample->stack.size / 8, tail = sample->stack.size % 8;
        sp_words_encode(&codec->memory, stack, sample->stack.data, words, body, literals);
        memcpy(stack + words * 8, sample->stack.data + words * 8, tail);
        sp_buffer_append(literals, stack + words * 8, tail);
    }
    if (sample->flags & SP_SAMPLE_HAS_RED_ZONE)
        encode_red_zone(sample->red_zone, body);
    if (sample->flags & SP_SAMPLE_HAS_FAR_STACK)
        encode_far_stack(slot, &sample->far_stack, body);
    if (sample->flags & SP_SAMPLE_HAS_PYTHON_FRAMES) {
        assert(sample->python_frames.size <= SP_MAX_PYTHON_FRAME_BYTES);
        sp_buffer_varint(body, sample->python_frames.size);
        sp_buffer_append(body, sample->python_frames.data, sample->python_frames.size);
    }
    return NULL;
}

static uint64_t take_up_to(struct sp_cursor *body, uint64_t most)
{
    uint64_t value = sp_cursor_varint(body);
    if (value <= most)
        return value;
    sp_cursor_fail(body);
    return 0;
}

static const uint64_t *decode_chain(struct sp_sample_codec *codec, uint64_t *chain, size_t length,
                                    struct sp_cursor *body, struct sp_cursor *literals)
{
    memset(chain, 0, length * sizeof *chain);
    sp_words_decode(&codec->memory, chain, length, body, literals);
    return chain;
}

static void decode_red_zone(struct sp_cursor *body, uint32_t *distances)
{
    uint64_t mask = take_up_to(body, (1U << SP_RED_ZONE_WORDS) - 1);
    for (unsigned i = 0; i < SP_RED_ZONE_WORDS; i++)
        distances[i] = mask >> i & 1 ? (uint32_t)take_up_to(body, UINT32_MAX) : 0;
}

static void decode_far_stack(struct slot *slot, struct sp_cursor *body, struct sp_far_stack *far)
{
    far->delay_ns = sp_cursor_varint(body);
    far->intact_size = take_up_to(body, SP_MAX_STACK_BYTES);
    size_t kept = take_up_to(body, slot->far_size);
    struct sp_cursor added = sp_cursor_slice(body, take_up_to(body, SP_MAX_FAR_STACK_BYTES - kept));
    memcpy(slot->far_words + kept, added.data, added.size);
    slot->far_size = kept + added.size;
    far->words = (struct sp_bytes){slot->far_words, slot->far_size};
}

static void take_head(struct sp_cursor *body, struct sp_sample_record *sample)
{
    sample->event = (uint32_t)take_up_to(body, SP_MAX_EVENTS - 1);
    sample->flags = (uint32_t)take_up_to(body, UINT32_MAX);
    sample->weight = sp_cursor_varint(body);
    sample->register_mask = take_up_to(body, ALL_REGISTERS);
    sample->heap_address = sp_cursor_varint(body);
    sample->heap_size = sp_cursor_varint(body);
    sample->cpu = (uint32_t)take_up_to(body, UINT32_MAX) - 1;
}

void sp_sample_decode_head(struct sp_cursor *body, struct sp_sample_record *sample)
{
    take_head(body, sample);
    sample->flags &=
        ~(uint32_t)(SP_SAMPLE_HAS_RED_ZONE | SP_SAMPLE_HAS_FAR_STACK | SP_SAMPLE_HAS_PYTHON_FRAMES);
    sample->register_mask = 0;
    sample->ip = 0;
    sample->kernel_chain = NULL;
    sample->kernel_chain_length = 0;
    sample->user_chain = NULL;
    sample->user_chain_length = 0;
    sample->stack = (struct sp_bytes){0};
}

struct sp_error *sp_sample_decode(struct sp_sample_codec *codec, struct sp_cursor *body,
                                  struct sp_cursor *literals, struct sp_sample_record *sample)
{
    take_head(body, sample);
    struct slot *slot = use_slot(codec, take_up_to(body, SLOT_COUNT - 1));
    SP_TRY_ALLOC(slot);
    sample->kernel_chain_length = (uint32_t)take_up_to(body, SP_MAX_CHAIN_LENGTH);
    sample->user_chain_length = (uint32_t)take_up_to(body, SP_MAX_CHAIN_LENGTH);
    sample->stack = (struct sp_bytes){slot->window, take_up_to(body, SP_MAX_STACK_BYTES)};

    size_t count = (size_t)__builtin_popcountll(sample->register_mask);
    sp_words_decode(&codec->memory, slot->registers, count + 1, body, literals);
    const uint64_t *known = slot->registers;
    for (uint64_t mask = sample->register_mask; mask; mask &= mask - 1)
        sample->registers[__builtin_ctzll(mask)] = *known++;
    sample->ip = *known;
    sample->kernel_chain =
        decode_chain(codec, codec->chains, sample->kernel_chain_length, body, literals);
    sample->user_chain = decode_chain(codec, codec->chains + SP_MAX_CHAIN_LENGTH,
                                      sample->user_chain_length, body, literals);
    if (sample->stack.size) {
        uint8_t *stack = place_stack(codec, slot, sample);
        size_t words = sample->stack.size / 8, tail = sample->stack.size % 8;
        sp_words_decode(&codec->memory, stack, words, body, literals);
        const uint8_t *last_bytes = sp_cursor_take(literals, tail);
        if (last_bytes)
            memcpy(stack + words * 8, last_bytes, tail);
        else
            sp_cursor_fail(body);
        sample->stack.data = stack;
    }
    if (sample->flags & SP_SAMPLE_HAS_RED_ZONE) {
        decode_red_zone(body, codec->red_zone);
        sample->red_zone = codec->red_zone;
    }
    if (sample->flags & SP_SAMPLE_HAS_FAR_STACK)
        decode_far_stack(slot, body, &sample->far_stack);
    if (sample->flags & SP_SAMPLE_HAS_PYTHON_FRAMES) {
        struct sp_cursor frames =
            sp_cursor_slice(body, take_up_to(body, SP_MAX_PYTHON_FRAME_BYTES));
        sample->python_frames = (struct sp_bytes){frames.data, frames.size};
    }
    return NULL;
}
