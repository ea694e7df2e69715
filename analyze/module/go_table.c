#include "analyze/module/go_table.h"

#include "analyze/dwarf/form.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* The 32-bit words that start a function's record. */
enum {
    RECORD_NAME = 1,
    RECORD_STACK_PROGRAM = 4,
    RECORD_FILE_PROGRAM = 5,
    RECORD_LINE_PROGRAM = 6,
    RECORD_UNIT = 8,
};

enum {
    HEADER_TEXT_OFFSET = 24,
    /* In runtime.moduledata, after a pointer, six slices and three addresses. */
    MODULE_TEXT_OFFSET = 176,
};

static struct sp_bytes rest_from(struct sp_bytes bytes, uint64_t offset)
{
    struct sp_cursor cursor = sp_cursor_at(bytes, offset);
    return (struct sp_bytes){cursor.data + cursor.offset, sp_cursor_left(&cursor)};
}

static uint64_t word_at(struct sp_bytes words, uint64_t index)
{
    struct sp_cursor cursor = sp_cursor_at(words, index * sizeof(uint32_t));
    return sp_cursor_u32(&cursor);
}

static const char *text_at(struct sp_bytes texts, uint64_t offset)
{
    struct sp_cursor cursor = sp_cursor_at(texts, offset);
    const char *text = sp_cursor_string(&cursor);
    return *text ? text : NULL;
}

static uint64_t pointer_in(const struct sp_elf_file *binary, const struct sp_elf_section *holder,
                           uint64_t offset)
{
    return sp_elf_file_pointer_in(binary, rest_from(holder->stored, offset),
                                  holder->address + offset);
}

/* With cgo, Go's code need not be the first in .text. 0 if unknown. */
static uint64_t find_text_start(const struct sp_elf_file *binary,
                                const struct sp_elf_section *holder, uint64_t table_offset)
{
    /* From Go 1.26 on, only the runtime's description of the module has it. */
    const struct sp_elf_section *module = sp_elf_file_section(binary, ".go.module");
    uint64_t start = module ? pointer_in(binary, module, MODULE_TEXT_OFFSET)
                            : pointer_in(binary, holder, table_offset + HEADER_TEXT_OFFSET);
    const struct sp_elf_section *text = sp_elf_file_section(binary, ".text");
    if (!start && text && !sp_elf_file_section(binary, ".eh_frame"))
        return text->address;
    return start;
}

/* False, with nothing set, unless a table of a known version starts at `offset`. */
static bool read_header(const struct sp_elf_file *binary, const struct sp_elf_section *section,
                        uint64_t offset, struct sp_go_table *table)
{
    struct sp_bytes bytes = rest_from(section->stored, offset);
    struct sp_cursor header = sp_cursor_at(bytes, 0);
    uint32_t magic = sp_cursor_u32(&header);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || sp_cursor_u16(&header))
        return false;
    struct sp_go_table found = {.instruction_size = sp_cursor_u8(&header)};
    if (sp_cursor_u8(&header) != sizeof(uint64_t))
        return false;
    found.function_count = sp_cursor_u64(&header);
    sp_cursor_take(&header, 2 * sizeof(uint64_t));
    struct sp_bytes *parts[] = {&found.names, &found.unit_files, &found.file_names, &found.programs,
                                &found.functions};
    for (size_t i = 0; i < SP_COUNT_OF(parts); i++)
        *parts[i] = rest_from(bytes, sp_cursor_u64(&header));
    if (!found.function_count ||
        found.function_count >= found.functions.size / (2 * sizeof(uint32_t)))
        return false;
    found.text_start = find_text_start(binary, section, offset);
    if (found.text_start)
        *table = found;
    return true;
}

bool sp_go_table_open(const struct sp_elf_file *binary, struct sp_go_table *table)
{
    const struct sp_elf_section *section = sp_elf_file_section(binary, ".gopclntab");
    if (!section)
        section = sp_elf_file_section(binary, ".data.rel.ro.gopclntab");
    *table = (struct sp_go_table){0};
    if (section) {
        read_header(binary, section, 0, table);
        return true;
    }
    if (!sp_elf_file_section(binary, ".go.buildinfo"))
        return false;
    /* In a position-independent file with cgo, the C linker merges that section into this one. */
    section = sp_elf_file_section(binary, ".data.rel.ro");
    for (uint64_t offset = 0; section && offset < section->stored.size;
         offset += sizeof(uint64_t)) {
        if (read_header(binary, section, offset, table))
            break;
    }
    return true;
}

/* A program is pairs of steps: of the value, in zigzag form, and of the address. -1 if unknown. */
static int32_t value_at(const struct sp_go_table *table, uint64_t program, uint64_t distance)
{
    struct sp_cursor steps = sp_cursor_at(table->programs, program);
    uint32_t value = UINT32_MAX;
    for (uint64_t reached = 0; program && !steps.failed;) {
        uint32_t step = (uint32_t)sp_read_uleb(&steps);
        if (!step && reached)
            break;
        value += -(step & 1) ^ step >> 1;
        reached += sp_read_uleb(&steps) * table->instruction_size;
        if (distance < reached)
            return (int32_t)value;
    }
    return -1;
}

bool sp_go_table_find(const struct sp_go_table *table, uint64_t address, struct sp_go_place *place)
{
    uint64_t offset = address - table->text_start, index = 0;
    if (!table->function_count || offset < word_at(table->functions, 0) ||
        offset >= word_at(table->functions, 2 * table->function_count))
        return false;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        if (word_at(table->functions, 2 * (index + count / 2)) <= offset)
            index += count / 2;
    struct sp_bytes record = rest_from(table->functions, word_at(table->functions, 2 * index + 1));
    uint64_t distance = offset - word_at(table->functions, 2 * index);
    int32_t file = value_at(table, word_at(record, RECORD_FILE_PROGRAM), distance);
    int32_t line = value_at(table, word_at(record, RECORD_LINE_PROGRAM), distance);
    if (file < 0 || line <= 0) /* the padding after a function */
        return false;
    uint64_t file_entry = word_at(record, RECORD_UNIT) + (uint64_t)file;
    *place = (struct sp_go_place){
        .function = text_at(table->names, word_at(record, RECORD_NAME)),
        .file = text_at(table->file_names, word_at(table->unit_files, file_entry)),
        .line = (uint32_t)line,
        .stack_size = value_at(table, word_at(record, RECORD_STACK_PROGRAM), distance),
        .start = address - distance,
        .end = table->text_start + word_at(table->functions, 2 * (index + 1)),
    };
    return place->function;
}
