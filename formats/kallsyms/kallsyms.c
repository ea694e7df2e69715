#include "formats/kallsyms/kallsyms.h"

#include <errno.h>
#include <fcntl.h>

#include "formats/base/file.h"
#include "formats/base/text.h"

enum {
    PAGE = 4096,
    /* The next symbol may be far away, past code that has none. */
    LARGEST_FUNCTION = 256 << 10,
};

/* Until the table is finished, `size` holds one of these, or how good the name is. */
enum {
    NOT_CODE,
    SECTION_MARK,
    BEST_NAME = 64,
};

static int hex_digit(char character)
{
    if (character >= '0' && character <= '9')
        return character - '0';
    return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

static bool marks_end(const char *name)
{
    return !strcmp(name, "_etext") || !strcmp(name, "_einittext") ||
           (sp_starts_with(name, "__") && sp_ends_with(name, "text_end"));
}

static bool marks_start(const char *name)
{
    return !strcmp(name, "_text") || !strcmp(name, "_stext") || !strcmp(name, "_sinittext") ||
           (sp_starts_with(name, "__") && sp_ends_with(name, "text_start"));
}

/* Of aliases, we prefer a global to a local to a weak one, then the fewest leading underscores. */
static uint64_t rank_of(char type, const char *name)
{
    if (!strchr("TtWw", type) || (name[0] == '_' && marks_end(name)))
        return NOT_CODE;
    if (name[0] == '_' && marks_start(name))
        return SECTION_MARK;
    size_t underscores = strspn(name, "_");
    return BEST_NAME - (type == 'T' ? 0 : type == 't' ? 16 : 32) - SP_MIN(underscores, 8);
}

/* "ADDRESS TYPE NAME", then perhaps a tab and "[MODULE]". */
static bool parse_line(char *line, struct sp_kernel_symbol *symbol)
{
    uint64_t address = 0;
    size_t length = 0;
    for (int digit; length < 16 && (digit = hex_digit(line[length])) >= 0; length++)
        address = address << 4 | (unsigned)digit;
    char *rest = line + length;
    if (!address || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return false;
    char *name = rest + 3;
    *strchrnul(name, '\t') = 0;
    *symbol = (struct sp_kernel_symbol){address, rank_of(rest[1], name), name};
    return name[0] && name[0] != '$'; /* $x and $d mark code and data on aarch64 */
}

static int compare_symbols(const void *first, const void *second)
{
    const struct sp_kernel_symbol *a = first, *b = second;
    return a->start != b->start ? SP_COMPARE(a->start, b->start) : SP_COMPARE(a->name, b->name);
}

static void keep_functions(struct sp_kallsyms *table)
{
    struct sp_kernel_symbol *symbols = table->symbols.items;
    size_t count = table->symbols.count, kept = 0;
    for (size_t next = 0; next < count;) {
        struct sp_kernel_symbol best = symbols[next];
        for (; next < count && symbols[next].start == best.start; next++)
            if (symbols[next].size > best.size)
                best = symbols[next];
        if (best.size == NOT_CODE)
            continue;
        uint64_t distance = next < count ? symbols[next].start - best.start : UINT64_MAX;
        best.size = distance <= LARGEST_FUNCTION ? distance : PAGE - best.start % PAGE;
        symbols[kept++] = best;
    }
    table->symbols.count = kept;
}

struct sp_error *sp_kallsyms_parse(struct sp_kallsyms *table)
{
    char *line = sp_buffer_string(&table->text);
    SP_TRY_ALLOC(line);
    bool sorted = true;
    uint64_t previous = 0;
    /* A last line without its newline may have lost the end of its name. */
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = 0;
        struct sp_kernel_symbol symbol;
        if (!parse_line(line, &symbol))
            continue;
        if (symbol.size == SECTION_MARK && !strcmp(symbol.name, "_text"))
            table->text_address = symbol.start;
        if (symbol.size == SECTION_MARK && !strcmp(symbol.name, "_stext"))
            table->stext_address = symbol.start;
        if (symbol.size == NOT_CODE && !strcmp(symbol.name, "_etext"))
            table->etext_address = symbol.start;
        sorted &= symbol.start >= previous;
        previous = symbol.start;
        SP_TRY(sp_vector_push(&table->symbols, symbol));
    }
    if (!sorted)
        sp_vector_sort(&table->symbols, compare_symbols);
    keep_functions(table);
    return NULL;
}

struct sp_error *sp_kallsyms_read(const char *path, struct sp_kallsyms *table)
{
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (fd < 0)
        return sp_error_os(errno, "cannot open %s", path);
    SP_TRY(sp_read_rest(fd, SP_MAX_KALLSYMS_BYTES, &table->text, path));
    return sp_kallsyms_parse(table);
}

const struct sp_kernel_symbol *sp_kallsyms_find(const struct sp_kallsyms *table, uint64_t address)
{
    size_t low = 0, high = table->symbols.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct sp_kernel_symbol *symbol = &table->symbols.items[middle];
        if (address < symbol->start)
            high = middle;
        else if (address - symbol->start >= symbol->size)
            low = middle + 1;
        else
            return symbol;
    }
    return NULL;
}

void sp_kallsyms_free(struct sp_kallsyms *table)
{
    sp_vector_free(&table->symbols);
    sp_buffer_free(&table->text);
}
