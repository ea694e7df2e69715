#include "formats/spool/words.h"

#include "formats/spool/same_words.h"

enum {
    /* Below these, a token is an index into the dictionary. */
    TOKEN_PREFIX = 0x8000,
    TOKEN_LITERALS_4 = 0xa000,
    TOKEN_LITERALS_6 = 0xb000,
    TOKEN_LITERALS_8 = 0xc000,
    TOKEN_KEEP = 0xf000,
    OPERAND_MASK = 0xfff,
    LONGEST_RUN = OPERAND_MASK + 1,
    /* A long run of literals is bulk data, which would only push useful words out. */
    REMEMBERED_IN_RUN = 16,
    WORD = 8,
};

static inline uint64_t load(const void *words, size_t index)
{
    uint64_t word;
    memcpy(&word, (const uint8_t *)words + index * WORD, WORD);
    return word;
}

static inline void store(void *words, size_t index, uint64_t word)
{
    memcpy((uint8_t *)words + index * WORD, &word, WORD);
}

static inline unsigned hash(uint64_t value, unsigned bits)
{
    return (unsigned)(value * 0x9e3779b97f4a7c15 >> (64 - bits));
}

static inline void remember(struct sp_word_memory *memory, uint64_t word)
{
    memory->dictionary[hash(word, SP_DICTIONARY_BITS)] = word;
    memory->prefixes[hash(word >> 16, SP_PREFIX_BITS)] = word >> 16;
}

static inline unsigned width_of(uint64_t word)
{
    return word >> 48 ? 8 : word >> 32 ? 6 : 4;
}

static inline uint8_t *put_token(uint8_t *out, size_t token)
{
    uint16_t narrow = (uint16_t)token;
    memcpy(out, &narrow, sizeof narrow);
    return out + sizeof narrow;
}

static inline bool is_predicted(const struct sp_word_memory *memory, uint64_t word)
{
    return memory->dictionary[hash(word, SP_DICTIONARY_BITS)] == word ||
           memory->prefixes[hash(word >> 16, SP_PREFIX_BITS)] == word >> 16;
}

/* Writes the literals of one width that start the array, at least one, and returns how many. */
static inline size_t put_literals(struct sp_word_memory *memory, uint8_t *previous,
                                  const uint8_t *words, size_t most, unsigned width, uint8_t *out)
{
    size_t count = 0;
    for (; count < most; count++, out += width) {
        uint64_t word = load(words, count);
        if (count && (word == load(previous, count) || width_of(word) != width))
            break;
        if (count < REMEMBERED_IN_RUN) {
            if (count && is_predicted(memory, word))
                break;
            remember(memory, word);
        } else if (word >> 16 == 0) {
            break;
        }
        store(previous, count, word);
        store(out, 0, word);
    }
    return count;
}

void sp_words_encode(struct sp_word_memory *memory, void *previous, const void *words, size_t count,
                     struct sp_buffer *tokens, struct sp_buffer *literals)
{
    uint8_t *token_out = sp_buffer_room(tokens, count * sizeof(uint16_t));
    uint8_t *literal_out = sp_buffer_room(literals, (count + 1) * WORD);
    if (!token_out || !literal_out)
        return;
    uint8_t *old = previous;
    const uint8_t *new = words;
    for (size_t run; count; count -= run, old += run * WORD, new += run *WORD) {
        uint64_t word = load(new, 0);
        unsigned entry = hash(word, SP_DICTIONARY_BITS), prefix = hash(word >> 16, SP_PREFIX_BITS);
        size_t token;
        run = 1;
        if (word == load(old, 0)) {
            run = sp_same_words(old, new, SP_MIN(count, LONGEST_RUN));
            token = TOKEN_KEEP + run - 1;
        } else if (memory->dictionary[entry] == word) {
            token = entry;
        } else if (memory->prefixes[prefix] == word >> 16) {
            token = TOKEN_PREFIX + prefix;
            literal_out = put_token(literal_out, word);
            memory->dictionary[entry] = word;
        } else {
            unsigned width = width_of(word);
            run = put_literals(memory, old, new, SP_MIN(count, LONGEST_RUN), width, literal_out);
            token = TOKEN_LITERALS_4 + (width - 4) / 2 * LONGEST_RUN + run - 1;
            literal_out += run * width;
        }
        store(old, 0, word);
        token_out = put_token(token_out, token);
    }
    tokens->size = (size_t)(token_out - tokens->data);
    literals->size = (size_t)(literal_out - literals->data);
}

static inline __attribute__((always_inline)) void take_literals(struct sp_word_memory *memory,
                                                                uint8_t *words, size_t count,
                                                                unsigned width,
                                                                struct sp_cursor *literals)
{
    const uint8_t *in = sp_cursor_take(literals, count * width);
    for (size_t i = 0; in && i < count; i++, in += width) {
        uint32_t low, high = 0;
        memcpy(&low, in, sizeof low);
        memcpy(&high, in + sizeof low, width - sizeof low);
        uint64_t word = (uint64_t)high << 32 | low;
        store(words, i, word);
        if (i < REMEMBERED_IN_RUN)
            remember(memory, word);
    }
}

/* Returns how many words the token stands for, or 0 if it is malformed. */
static inline size_t run_literal_token(struct sp_word_memory *memory, unsigned token,
                                       uint8_t *words, size_t most, struct sp_cursor *literals)
{
    unsigned kind = token & ~(unsigned)OPERAND_MASK;
    size_t run = (token & OPERAND_MASK) + 1;
    if (run > most)
        return 0;
    if (kind == TOKEN_LITERALS_4)
        take_literals(memory, words, run, 4, literals);
    else if (kind == TOKEN_LITERALS_6)
        take_literals(memory, words, run, 6, literals);
    else if (kind == TOKEN_LITERALS_8)
        take_literals(memory, words, run, 8, literals);
    else
        return 0;
    return run;
}

/* Returns how many words the token stands for, or 0 if it is malformed. */
static size_t run_rare_token(struct sp_word_memory *memory, unsigned token, uint8_t *words,
                             size_t most, struct sp_cursor *literals)
{
    if ((token & ~(unsigned)OPERAND_MASK) != TOKEN_PREFIX)
        return run_literal_token(memory, token, words, most, literals);
    uint64_t word = memory->prefixes[token & OPERAND_MASK] << 16 | sp_cursor_u16(literals);
    memory->dictionary[hash(word, SP_DICTIONARY_BITS)] = word;
    store(words, 0, word);
    return 1;
}

static inline bool is_dictionary_or_keep(uint16_t token)
{
    return (uint16_t)(token - TOKEN_KEEP) < TOKEN_PREFIX + LONGEST_RUN;
}

/* These two kinds alternate at random, so they share a path without a branch. */
static inline size_t run_common_token(const struct sp_word_memory *memory, unsigned token,
                                      uint8_t *words)
{
    uint64_t keeps = -(uint64_t)(token >> SP_DICTIONARY_BITS);
    uint64_t known = memory->dictionary[token & ~keeps];
    store(words, 0, (load(words, 0) & keeps) | (known & ~keeps));
    return (token & OPERAND_MASK & keeps) + 1;
}

void sp_words_decode(struct sp_word_memory *memory, void *words, size_t count,
                     struct sp_cursor *tokens, struct sp_cursor *literals)
{
    /* This is the analysis's hottest loop, so it checks the tokens' bounds itself. */
    const uint8_t *first = tokens->data + tokens->offset;
    size_t available = sp_cursor_left(tokens) / sizeof(uint16_t);
    size_t taken = 0;
    size_t done = 0;
    while (done < count && taken < available) {
        uint16_t token;
        memcpy(&token, first + taken++ * sizeof token, sizeof token);
        uint8_t *out = (uint8_t *)words + done * WORD;
        if (SP_LIKELY(is_dictionary_or_keep(token))) {
            done += run_common_token(memory, token, out);
            continue;
        }
        size_t run = run_rare_token(memory, token, out, count - done, literals);
        if (!run)
            break;
        done += run;
    }
    sp_cursor_take(tokens, taken * sizeof(uint16_t));
    if (done != count || literals->failed)
        sp_cursor_fail(tokens);
}
