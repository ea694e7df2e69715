#include "tests/unit/support/check.h"

#include "formats/base/file.h"
#include "formats/base/interner.h"
#include "formats/spool/encoder.h"
#include "formats/spool/layout.h"
#include "formats/spool/reader.h"
#include "formats/spool/repeats.h"
#include "formats/spool/same_words.h"

static const struct sp_recording recording = {.id = {7}, .arch = SP_ARCH_X86_64};

struct plan {
    uint64_t seed;
    size_t samples, threads, largest_stack, chunk_every;
};

/* Words of every kind that the coding tells apart. */
static uint64_t some_word(uint64_t *seed, unsigned kind)
{
    uint64_t random = seeded_random(seed);
    const uint64_t kinds[] = {0,
                              random % 40 * 0x123456789,
                              0x7f1234560000 + random % 0x30000,
                              random >> 32,
                              random >> 16,
                              random};
    return kinds[kind % SP_COUNT_OF(kinds)];
}

static void fill(uint64_t *seed, uint64_t *words, size_t count)
{
    unsigned kind = seeded_random(seed) % 12;
    for (size_t i = 0; i < count; i++)
        words[i] = some_word(seed, kind < 6 ? kind : seeded_random(seed) % 6);
}

/* All that a record holds, as bytes. */
static void flatten(const struct sp_record *record, struct sp_buffer *out)
{
    const struct sp_sample_record *sample = &record->sample;
    out->size = 0;
    sp_buffer_varint(out, record->type);
    sp_record_put_start(record, &(uint64_t){0}, out);
    sp_record_put_fields(record, out);
    if (record->type != SP_RECORD_SAMPLE)
        return;
    const uint64_t fields[] = {sample->event,        sample->cpu,       sample->flags,
                               sample->weight,       sample->ip,        sample->register_mask,
                               sample->heap_address, sample->heap_size, sample->kernel_chain_length,
                               sample->stack.size};
    sp_buffer_append(out, fields, sizeof fields);
    for (unsigned i = 0; i < SP_MAX_REGISTERS; i++)
        sp_buffer_varint(out, sample->register_mask >> i & 1 ? sample->registers[i] : 0);
    sp_buffer_append(out, sample->kernel_chain, sample->kernel_chain_length * sizeof(uint64_t));
    sp_buffer_append(out, sample->user_chain, sample->user_chain_length * sizeof(uint64_t));
    sp_buffer_append(out, sample->stack.data, sample->stack.size);
}

static void add(struct sp_encoder *encoder, const struct sp_record *record,
                struct sp_interner *written)
{
    SP_AUTO_BUFFER struct sp_buffer flat = {0};
    flatten(record, &flat);
    REQUIRE_OK(sp_intern(written, flat.data, flat.size, &(uint32_t){0}));
    REQUIRE_OK(sp_encoder_add(encoder, record));
}

/* A stack that changes a little, moves, and now and then is somewhere else, or out of line. */
static void make_sample(struct plan *plan, struct sp_sample_record *sample)
{
    static uint64_t memory[SP_MAX_STACK_BYTES / 8 + 1], chain[8];
    uint64_t *seed = &plan->seed;
    size_t size = seeded_random(seed) % (plan->largest_stack + 1), words = plan->largest_stack / 8;
    size = seeded_random(seed) % 8   ? size & ~(size_t)7
           : seeded_random(seed) % 2 ? size
                                     : plan->largest_stack;
    size_t first = seeded_random(seed) % words;
    fill(seed, memory + first,
         seeded_random(seed) % (words - first + 1) >> seeded_random(seed) % 8);
    fill(seed, chain, SP_COUNT_OF(chain));
    *sample = (struct sp_sample_record){
        .cpu = (uint32_t)(seeded_random(seed) % 3) - 1,
        .flags = seeded_random(seed) % 16,
        .weight = some_word(seed, seeded_random(seed)),
        .ip = some_word(seed, 2),
        .register_mask = seeded_random(seed) % 4 ? 0x1ffff : seeded_random(seed) >> 31,
        .stack = {(const uint8_t *)memory + plan->largest_stack - size, size},
        .kernel_chain = chain,
        .kernel_chain_length = seeded_random(seed) % 4,
        .user_chain = chain + 4,
        .user_chain_length = seeded_random(seed) % 5,
        .heap_address = some_word(seed, seeded_random(seed) % 3),
    };
    fill(seed, sample->registers, SP_MAX_REGISTERS);
    if (seeded_random(seed) % 16)
        sample->registers[SP_X86_64_SP] = 0x7ffc00000000 - size;
}

struct spool_file {
    struct sp_chunk_sink sink;
    int fd;
};

static struct sp_error *write_chunk(struct sp_chunk_sink *sink, struct sp_chunk *chunk)
{
    const struct spool_file *file = SP_CONTAINER_OF(sink, struct spool_file, sink);
    SP_AUTO(sp_chunk_destroy) struct sp_chunk *owned = chunk;
    SP_AUTO_BUFFER struct sp_buffer sealed = {0};
    SP_TRY(sp_chunk_seal(owned, &recording, true, &sealed));
    return sp_write_all(file->fd, sealed.data, sealed.size, "spool");
}

static int write_spool(struct plan plan, struct sp_interner *written)
{
    struct spool_file file = {.sink = {write_chunk}};
    REQUIRE_OK(sp_open_scratch(&file.fd));
    uint8_t header[SP_SPOOL_HEADER_SIZE];
    sp_spool_header_encode(&recording, header);
    REQUIRE_OK(sp_write_all(file.fd, header, sizeof header, "spool"));
    SP_AUTO(sp_encoder_destroy) struct sp_encoder *encoder = NULL;
    REQUIRE_OK(sp_encoder_create(&recording, &file.sink, &encoder));
    for (size_t i = 1; i <= plan.samples; i++) {
        struct sp_record record = {.type = SP_RECORD_MAP,
                                   .pid = 1,
                                   .tid = 1 + seeded_random(&plan.seed) % plan.threads,
                                   .time_ns = i * 1000 - seeded_random(&plan.seed) % 1500 / 2,
                                   .map = {.start = i, .size = 1, .path = "/lib"}};
        if (i % 3 == 1)
            add(encoder, &record, written);
        record.type = SP_RECORD_SAMPLE;
        make_sample(&plan, &record.sample);
        add(encoder, &record, written);
        if (i % plan.chunk_every == 0)
            REQUIRE_OK(sp_encoder_flush(encoder));
    }
    add(encoder, &(struct sp_record){.type = SP_RECORD_END, .time_ns = plan.samples * 1000},
        written);
    REQUIRE_OK(sp_encoder_flush(encoder));
    return file.fd;
}

struct reading {
    bool refused, ended, state_lost;
    size_t samples, maps, lost_samples, gaps;
};

/* Requires that each record read was written, and that they come in order and once. */
static struct reading read_spool(int fd, bool read_ahead, const struct sp_interner *written)
{
    struct reading reading = {0};
    SP_AUTO(sp_spool_reader_destroy) struct sp_spool_reader *reader = NULL;
    const struct sp_spool_reading options = {.reads_ahead = read_ahead};
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_spool_reader_create(fd, "spool", options, &reader);
    reading.refused = error;
    SP_AUTO_BUFFER struct sp_buffer flat = {0};
    for (uint32_t least = 0, number; !error;) {
        const struct sp_record *record;
        REQUIRE_OK(sp_spool_reader_next(reader, &record));
        if (!record)
            break;
        if (record->type == SP_RECORD_GAP) {
            reading.gaps++;
            reading.lost_samples += record->gap.samples;
            reading.state_lost |= record->gap.flags & SP_GAP_STATE_LOST;
            continue;
        }
        flatten(record, &flat);
        REQUIRE(sp_interner_find(written, flat.data, flat.size, &number) && number >= least);
        least = number + 1;
        reading.samples += record->type == SP_RECORD_SAMPLE;
        reading.maps += record->type == SP_RECORD_MAP;
        reading.ended |= record->type == SP_RECORD_END;
    }
    return reading;
}

static void what_is_read_equals_what_was_written(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        const struct plan plans[] = {{seed, 300, 3, SP_MAX_STACK_BYTES, 1000},
                                     {seed, 3000, 2000, 256, 5000},
                                     {seed, 1000, 2, 2048, 37}};
        const struct plan plan = plans[seed % SP_COUNT_OF(plans)];
        SP_AUTO_INTERNER struct sp_interner written = {0};
        SP_AUTO_CLOSE int fd = write_spool(plan, &written);
        struct reading reading = read_spool(fd, seed % 2, &written);
        assert_true(reading.ended && !reading.gaps);
        assert_int_equal(reading.samples, plan.samples);
    }
}

enum {
    SMALL_SAMPLES = 12,
    SMALL_MAPS = 4,
    SMALL_CHUNK = 3
};
static const struct plan small = {5, SMALL_SAMPLES, 2, 64, SMALL_CHUNK};

static void a_cut_at_any_length_keeps_the_whole_chunks(void **state)
{
    SP_AUTO_INTERNER struct sp_interner written = {0};
    SP_AUTO_CLOSE int fd = write_spool(small, &written);
    size_t most = SMALL_SAMPLES, steps = 0;
    (void)state;
    for (off_t size = lseek(fd, 0, SEEK_END); size--;) {
        REQUIRE(ftruncate(fd, size) == 0);
        struct reading reading = read_spool(fd, false, &written);
        assert_int_equal(reading.refused, size < SP_SPOOL_HEADER_SIZE);
        assert_false(reading.ended || reading.gaps);
        assert_true(reading.samples == most || reading.samples == most - SMALL_CHUNK);
        steps += reading.samples < most;
        most = reading.samples;
    }
    assert_int_equal(steps, SMALL_SAMPLES / SMALL_CHUNK);
}

static void flip(int fd, off_t offset)
{
    uint8_t byte;
    REQUIRE(pread(fd, &byte, 1, offset) == 1);
    byte ^= 1U << offset % 8;
    REQUIRE(pwrite(fd, &byte, 1, offset) == 1);
}

static void any_changed_byte_costs_the_samples_of_one_chunk(void **state)
{
    SP_AUTO_INTERNER struct sp_interner written = {0};
    SP_AUTO_CLOSE int fd = write_spool(small, &written);
    (void)state;
    for (off_t offset = lseek(fd, 0, SEEK_END); offset--;) {
        flip(fd, offset);
        struct reading reading = read_spool(fd, false, &written);
        flip(fd, offset);
        assert_int_equal(reading.refused, offset < SP_SPOOL_HEADER_SIZE);
        if (reading.refused)
            continue;
        assert_true(reading.gaps == 1 || !reading.ended);
        assert_int_equal(reading.lost_samples, reading.ended ? SMALL_CHUNK : 0);
        assert_int_equal(reading.samples + reading.lost_samples, SMALL_SAMPLES);
        assert_int_equal(reading.maps, SMALL_MAPS);
        assert_false(reading.state_lost);
    }
}

static void two_lost_chunks_in_a_row_lose_state(void **state)
{
    SP_AUTO_INTERNER struct sp_interner written = {0};
    SP_AUTO_CLOSE int fd = write_spool(small, &written);
    struct sp_chunk_index index = {.fd = fd, .name = "spool"};
    (void)state;
    REQUIRE_OK(sp_chunk_index_build(&index));
    flip(fd, (off_t)index.places.items[1].payload_offset - 1);
    flip(fd, (off_t)index.places.items[2].payload_offset);
    sp_vector_free(&index.places);
    struct reading reading = read_spool(fd, true, &written);
    assert_true(reading.state_lost);
    assert_int_equal(reading.lost_samples, 2 * SMALL_CHUNK);
    assert_int_equal(reading.maps, SMALL_MAPS - 1);
}

static void both_comparisons_of_stacks_agree(void **state)
{
    enum {
        WORDS = 19,
        SIZE = WORDS * 8
    };
    uint8_t a[SIZE + 1] = {0}, b[SIZE] = {0};
    (void)state;
    for (size_t changed = 0; changed < SIZE; b[changed++] = 0) {
        b[changed] = 0x80;
        for (size_t count = 0; count <= WORDS; count++) {
            assert_int_equal(sp_same_words(a + 1, b, count), SP_MIN(count, changed / 8));
            assert_int_equal(sp_same_words_portable(a + 1, b, count), SP_MIN(count, changed / 8));
        }
    }
}

static void repeats_expand_to_what_was_compressed_and_never_past_it(void **state)
{
    uint64_t seed = 3;
    size_t compressed = 0;
    (void)state;
    for (int round = 0; round < 400; round++) {
        size_t size = 1 + seeded_random(&seed) % (round % 20 ? 300 : 200000);
        SP_AUTO_FREE uint8_t *input = malloc(size);
        SP_AUTO_FREE uint8_t *packed = malloc(size);
        SP_AUTO_FREE uint8_t *output = malloc(size);
        REQUIRE(input && packed && output);
        for (size_t i = 0, alphabet = 1 + round % 5; i < size; i++)
            input[i] = (uint8_t)(seeded_random(&seed) % (i / 1000 % 3 == 1 ? 256 : alphabet));
        struct sp_bytes stored = {packed,
                                  sp_repeats_compress((struct sp_bytes){input, size}, packed)};
        if (!stored.size)
            continue;
        compressed++;
        assert_true(stored.size < size && sp_repeats_expand(stored, output, size));
        assert_memory_equal(input, output, size);
        assert_false(sp_repeats_expand(stored, output, size - 1));
        stored.size = seeded_random(&seed) % (stored.size - 1);
        assert_true(!sp_repeats_expand(stored, output, size));
    }
    assert_true(compressed > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_read_equals_what_was_written),
        cmocka_unit_test(a_cut_at_any_length_keeps_the_whole_chunks),
        cmocka_unit_test(any_changed_byte_costs_the_samples_of_one_chunk),
        cmocka_unit_test(two_lost_chunks_in_a_row_lose_state),
        cmocka_unit_test(repeats_expand_to_what_was_compressed_and_never_past_it),
        cmocka_unit_test(both_comparisons_of_stacks_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
