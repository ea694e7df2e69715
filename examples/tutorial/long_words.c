/* Finds the most common long word of a made-up text. It is slower than it should be:
 * docs/tutorial.md finds out why. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONG_WORD = 6,
    MOST_LETTERS = 15,
    SLOTS = 1 << 16,
    VOCABULARY = 20000
};

struct entry {
    struct entry *next;
    long count;
    char word[MOST_LETTERS + 1];
};

static struct entry *table[SLOTS], entries[VOCABULARY];
static size_t entry_count;

static unsigned hash(const char *word)
{
    unsigned sum = 0;
    for (; *word; word++)
        sum += (unsigned char)*word;
    return sum % SLOTS;
}

static struct entry *find_entry(const char *word)
{
    struct entry **slot = &table[hash(word)];
    for (struct entry *entry = *slot; entry; entry = entry->next)
        if (strcmp(entry->word, word) == 0)
            return entry;
    struct entry *added = &entries[entry_count++];
    snprintf(added->word, sizeof added->word, "%s", word);
    added->next = *slot;
    return *slot = added;
}

static unsigned next_random(unsigned *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

/* Each number below VOCABULARY always spells the same word. */
static size_t read_word(char *word, unsigned *state)
{
    unsigned spelling = next_random(state) % VOCABULARY;
    size_t length = 3 + spelling % 8;
    for (size_t i = 0; i < length; i++)
        word[i] = (char)('a' + next_random(&spelling) % 26);
    word[length] = '\0';
    return length;
}

static const struct entry *count_words(long words)
{
    const struct entry *commonest = &entries[0];
    unsigned state = 1;
    for (char word[MOST_LETTERS + 1]; words > 0; words--) {
        if (read_word(word, &state) < LONG_WORD)
            continue;
        struct entry *entry = find_entry(word);
        if (++entry->count > commonest->count)
            commonest = entry;
    }
    return commonest;
}

int main(int argc, char **argv)
{
    const struct entry *commonest = count_words(argc > 1 ? strtol(argv[1], NULL, 10) : 5000000);
    printf("%zu long words; \"%s\" occurs %ld times\n", entry_count, commonest->word,
           commonest->count);
    return 0;
}
