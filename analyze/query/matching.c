/* Finds the threads, code and samples that the filters name. */
#include <regex.h>

#include "analyze/query/row.h"

static bool number_matches(const struct sp_filter_numbers *wanted, int64_t value)
{
    SP_FOR_EACH (number, &wanted->numbers) {
        if (*number == value)
            return true;
    }
    return !wanted->numbers.count;
}

static bool name_matches(const struct sp_filter_words *wanted, const char *name)
{
    return !wanted->words.count || sp_filter_words_match(wanted, name);
}

bool sp_process_matches(const struct sp_filter *filter, const struct sp_profile_process *process)
{
    return number_matches(&filter->pids, process->pid) &&
           name_matches(&filter->processes, process->name);
}

void sp_match_threads(struct sp_selection *selection)
{
    const struct sp_filter *filter = selection->filter;
    struct sp_profile *profile = &selection->profile;
    SP_FOR_EACH (named, &profile->named_threads) {
        struct sp_profile_thread *thread = &profile->threads.items[named->thread_id];
        const struct sp_profile_process *process = &profile->processes.items[thread->process_id];
        named->selected = sp_run_is_selected(profile, process->run_id) &&
                          sp_process_matches(filter, process) &&
                          number_matches(&filter->tids, thread->tid) &&
                          name_matches(&filter->threads, named->name);
        thread->selected |= named->selected;
    }
}

static struct sp_error *match_hidden_modules(struct sp_selection *selection)
{
    const struct sp_filter_words *names = &selection->filter->hidden_modules;
    struct sp_profile *profile = &selection->profile;
    SP_TRY(sp_vector_resize(&selection->hidden_modules, profile->modules.count));
    bool found = false;
    SP_FOR_EACH (module, &profile->modules) {
        if (sp_filter_words_match(names, module->name) ||
            sp_filter_words_match(names, module->path))
            found = selection->hidden_modules.items[module->id] = true;
    }
    if (!found) {
        struct sp_buffer *notice = sp_next_notice(selection);
        sp_buffer_text(notice, "--hide-module matches nothing: the modules are ");
        return sp_list_modules(selection, notice);
    }
    selection->hidden_function_id = (uint32_t)profile->functions.count;
    struct sp_profile_function hidden = {.id = selection->hidden_function_id, .name = "[hidden]"};
    return sp_vector_push(&profile->functions, hidden);
}

/* A whole name matches too, so that "operator[]" or "a.out+0x10" needs no escapes. */
static struct sp_error *match_focus(struct sp_selection *selection, const char *pattern)
{
    regex_t regex;
    int problem = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    bool found = false, no_memory = problem == REG_ESPACE;
    SP_FOR_EACH (function, &selection->profile.functions) {
        int result = problem ? REG_NOMATCH : regexec(&regex, function->name, 0, NULL, 0);
        no_memory |= result == REG_ESPACE;
        if (result == 0 || sp_is_same_name(pattern, function->name))
            found = selection->focused_functions.items[function->id] = true;
    }
    if (!problem)
        regfree(&regex);
    if (no_memory)
        return sp_error_no_memory();
    if (!problem || found)
        return NULL;
    char reason[128];
    regerror(problem, &regex, reason, sizeof reason);
    return sp_error_usage("--focus '%s' is not a regular expression: %s", pattern, reason);
}

struct sp_error *sp_match_code(struct sp_selection *selection)
{
    if (selection->filter->hidden_modules.words.count)
        SP_TRY(match_hidden_modules(selection));
    SP_FOR_EACH (pattern, &selection->filter->focus.words) {
        SP_TRY(sp_vector_resize(&selection->focused_functions, selection->profile.functions.count));
        SP_TRY(match_focus(selection, *pattern));
    }
    return NULL;
}

static struct sp_error *list_column(void *text, sqlite3_stmt *row)
{
    sp_buffer_printf(text, " %s", (const char *)sqlite3_column_text(row, 0) ?: "");
    return NULL;
}

static struct sp_error *bad_condition(const struct sp_database *database)
{
    if (sqlite3_errcode(database->connection) != SQLITE_ERROR)
        return sp_database_error(database);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "--where: %s; it takes an SQL condition on the columns",
                     sqlite3_errmsg(database->connection));
    SP_TRY(sp_database_each_row(database, "SELECT name FROM pragma_table_info('samples')",
                                list_column, &text));
    SP_TRY_ALLOC(sp_buffer_string(&text));
    return sp_error_usage("%s", sp_buffer_string(&text));
}

struct sp_error *sp_match_conditions(struct sp_selection *selection)
{
    const struct sp_database *database = selection->database;
    if (!selection->filter->conditions.words.count)
        return NULL;
    size_t size;
    SP_TRY(sp_table_size(selection, "_samples", &size));
    SP_TRY(sp_vector_resize(&selection->samples_where, size));

    /* The newline ends any comment in the condition. */
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_text(&sql, "SELECT sample_id FROM samples WHERE 1");
    SP_FOR_EACH (condition, &selection->filter->conditions.words)
        sp_buffer_printf(&sql, " AND (%s\n)", *condition);
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    SP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    const char *rest;
    if (sqlite3_prepare_v2(database->connection, sp_buffer_string(&sql), -1, &statement, &rest))
        return bad_condition(database);
    if (*rest)
        return sp_error_usage("--where takes one SQL condition, not several statements");
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        uint64_t id = (uint64_t)sqlite3_column_int64(statement, 0);
        if (id < size)
            selection->samples_where.items[id] = true;
    }
    return result == SQLITE_DONE ? NULL : bad_condition(database);
}
