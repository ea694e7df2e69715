/* Runs a line program into rows. Names need only a change of file or line, which is a fraction of
 * what an optimizing compiler writes. */
#include "analyze/dwarf/line_table.h"

struct machine {
    uint64_t address;
    uint32_t file, line;
    uint64_t sequence_start;
    size_t first_row;
};

static inline struct sp_error *add_row(struct sp_line_table *table, struct machine *machine)
{
    if (table->rows.count == machine->first_row)
        machine->sequence_start = machine->address;
    const struct sp_line_row row = {(uint32_t)(machine->address - machine->sequence_start),
                                    machine->file, machine->line};
    if (table->rows.count > machine->first_row) {
        struct sp_line_row *last = &table->rows.items[table->rows.count - 1];
        if (last->offset == row.offset) {
            *last = row;
            return NULL;
        }
        if (last->line == row.line && last->file == row.file && !table->keeps_every_row)
            return NULL;
    }
    return sp_vector_push(&table->rows, row);
}

static struct sp_error *end_sequence(const struct sp_unit *unit, struct machine *machine)
{
    struct sp_line_table *table = unit->lines;
    uint64_t start = machine->sequence_start, count = table->rows.count - machine->first_row;
    if (count && table->rows.count <= UINT32_MAX &&
        sp_unit_kept_range(unit, start, machine->address))
        SP_TRY(sp_spans_add(&table->sequences, start, machine->address,
                            (uint64_t)machine->first_row << 32 | count));
    else
        table->rows.count = machine->first_row;
    *machine = (struct machine){.file = 1, .line = 1, .first_row = table->rows.count};
    return NULL;
}

static struct sp_error *run_extended(const struct sp_unit *unit, struct sp_cursor operation,
                                     struct machine *machine)
{
    uint8_t opcode = sp_cursor_u8(&operation);
    if (opcode == DW_LNE_set_address && sp_cursor_left(&operation) <= sizeof machine->address)
        machine->address = sp_cursor_integer(&operation, sp_cursor_left(&operation));
    return opcode == DW_LNE_end_sequence ? end_sequence(unit, machine) : NULL;
}

static struct sp_error *run_program(const struct sp_unit *unit)
{
    struct sp_line_table *table = unit->lines;
    struct sp_cursor program = table->program;
    struct machine machine = {.file = 1, .line = 1};
    const uint64_t step = table->instruction_size;
    const uint8_t base = table->opcode_base, range = table->line_range;
    while (sp_cursor_left(&program)) {
        uint8_t opcode = sp_cursor_u8(&program);
        if (opcode >= base) {
            uint8_t special = opcode - base;
            machine.address += special / range * step;
            machine.line += (uint32_t)(table->line_base + special % range);
            SP_TRY(add_row(table, &machine));
            continue;
        }
        switch (opcode) {
        case 0:
            SP_TRY(run_extended(unit, sp_cursor_slice(&program, sp_read_uleb(&program)), &machine));
            break;
        case DW_LNS_copy:
            SP_TRY(add_row(table, &machine));
            break;
        case DW_LNS_advance_pc:
            machine.address += sp_read_uleb(&program) * step;
            break;
        case DW_LNS_advance_line:
            machine.line += (uint32_t)sp_read_sleb(&program);
            break;
        case DW_LNS_set_file:
            machine.file = (uint32_t)sp_read_uleb(&program);
            break;
        case DW_LNS_set_column:
            sp_read_uleb(&program);
            break;
        case DW_LNS_negate_stmt:
            break;
        case DW_LNS_const_add_pc:
            machine.address += (uint8_t)(UINT8_MAX - base) / range * step;
            break;
        case DW_LNS_fixed_advance_pc:
            machine.address += sp_cursor_u16(&program);
            break;
        default:
            for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
                sp_read_uleb(&program);
        }
    }
    unit->dwarf->damaged |= program.failed;
    return sp_spans_sort(&table->sequences);
}

struct found_row {
    struct sp_unit *unit;          /* that has the table */
    const struct sp_line_row *row; /* NULL if no sequence holds the address */
    const struct sp_span *sequence;
};

static struct sp_error *find_row(struct sp_unit *unit, uint64_t address, struct found_row *found)
{
    SP_TRY(sp_unit_open_lines(&unit));
    struct sp_line_table *table = unit->lines;
    if (!table->has_run) {
        table->has_run = true;
        table->keeps_every_row = unit->dwarf->keeps_every_line_row;
        SP_TRY(run_program(unit));
    }
    const struct sp_span *sequence = sp_spans_lowest(&table->sequences, address);
    *found = (struct found_row){.unit = unit, .sequence = sequence};
    if (!sequence)
        return NULL;
    const struct sp_line_row *row = &table->rows.items[sequence->value >> 32];
    for (uint32_t count = (uint32_t)sequence->value; count > 1; count -= count / 2)
        if (row[count / 2].offset <= address - sequence->start)
            row += count / 2;
    found->row = row;
    return NULL;
}

struct sp_error *sp_unit_line(struct sp_unit *unit, uint64_t address, const char **path,
                              uint32_t *line)
{
    struct found_row found;
    *path = NULL;
    *line = 0;
    SP_TRY(find_row(unit, address, &found));
    if (!found.row)
        return NULL;
    *line = found.row->line;
    return sp_unit_file(found.unit, found.row->file, path);
}

struct sp_error *sp_unit_body_start(struct sp_unit *unit, uint64_t entry, uint64_t function_end,
                                    uint64_t *start)
{
    struct found_row found;
    *start = 0;
    SP_TRY(find_row(unit, entry, &found));
    if (!found.row)
        return NULL;
    const struct sp_line_row *first = &found.unit->lines->rows.items[found.sequence->value >> 32];
    const struct sp_line_row *end = first + (uint32_t)found.sequence->value;
    for (const struct sp_line_row *row = found.row + 1; row < end; row++) {
        uint64_t address = found.sequence->start + row->offset;
        if (address >= function_end)
            break;
        bool is_another_line = row->line && row->line != found.row->line;
        if (is_another_line || (row->line && !*start))
            *start = address;
        if (is_another_line)
            break;
    }
    return NULL;
}
