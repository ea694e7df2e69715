#include "recorder/backend/perf/coverage.h"

/* An exit undoes what the thread has built up, so it takes no longer than that did, or than this.
 */
#define ALLOWED_EXIT_NS 500000
/* A thread that gets a CPU this soon after another has left it follows that one directly. */
#define LONGEST_SWITCH_NS 10000

/* What a thread has run on one CPU beyond its samples there. */
struct balance {
    size_t cpu;
    int64_t uncovered_ns;
    bool shares_timer;  /* it may have been handed another thread's, in another phase */
    bool timer_is_gone; /* it may have been handed to a thread that ended */
};

struct sp_account {
    uint32_t pid, tid;
    uint64_t since_ns; /* of its last sample, report or switch onto a CPU */
    uint64_t last_ran_ns, total_ns;
    SP_VECTOR(struct balance) balances; /* that of its latest CPU comes first */
};

struct sp_error *sp_coverage_init(struct sp_coverage *coverage, size_t cpus, uint64_t period_ns)
{
    *coverage = (struct sp_coverage){.period_ns = period_ns};
    return sp_vector_resize(&coverage->cpus, cpus);
}

static void destroy_account(struct sp_account *account)
{
    if (account)
        sp_vector_free(&account->balances);
    free(account);
}

void sp_coverage_free(struct sp_coverage *coverage)
{
    SP_MAP_FOR_EACH (entry, &coverage->accounts)
        destroy_account(entry->pointer);
    sp_map_free(&coverage->accounts);
    sp_vector_free(&coverage->cpus);
    sp_vector_free(&coverage->reports);
}

static void adjust(struct sp_coverage *coverage, struct sp_account *account, int64_t change_ns)
{
    account->balances.items[0].uncovered_ns += change_ns;
    coverage->uncovered_ns += change_ns;
}

static struct sp_error *report(struct sp_coverage *coverage, struct sp_account *account,
                               uint32_t cause, int64_t weight, uint64_t time_ns)
{
    if (weight <= 0)
        return NULL;
    /* It ran for that long, so the span is no shorter. */
    uint64_t start_ns = SP_MIN(account->since_ns, account->last_ran_ns - (uint64_t)weight);
    struct sp_unsampled_time time = {
        account->pid, account->tid, time_ns, {cause, start_ns, (uint64_t)weight}};
    account->since_ns = time_ns;
    adjust(coverage, account, -weight);
    return sp_vector_push(&coverage->reports, time);
}

/* A timer may be late by half a period before its sample counts as missing. `covered_ns` is the
 * weight of a sample at this time. */
static struct sp_error *charge(struct sp_coverage *coverage, struct sp_covered_cpu *cpu,
                               uint64_t time_ns, uint64_t covered_ns)
{
    struct sp_account *account = cpu->running;
    if (!account)
        return NULL;
    time_ns = SP_MAX(time_ns, cpu->charged_until_ns);
    int64_t ran_ns = (int64_t)(time_ns - cpu->charged_until_ns);
    adjust(coverage, account, ran_ns - (int64_t)covered_ns);
    account->total_ns += (uint64_t)ran_ns;
    coverage->between_switches_ns += (uint64_t)ran_ns;
    cpu->charged_until_ns = time_ns;
    account->last_ran_ns = time_ns;

    int64_t period = (int64_t)coverage->period_ns;
    struct balance *balance = &account->balances.items[0];
    int64_t uncovered = SP_MIN(balance->uncovered_ns, coverage->uncovered_ns);
    int64_t overdue = covered_ns ? uncovered + period / 2 : uncovered - period / 2;
    if (balance->shares_timer)
        overdue -= period;
    if (cpu->cause == SP_UNSAMPLED_LOST && uncovered >= period / 4) {
        /* A part of a period that was left for later would be put down to another cause. */
        SP_TRY(report(coverage, account, SP_UNSAMPLED_LOST, uncovered, time_ns));
    } else if (overdue >= period) {
        uint32_t cause = balance->timer_is_gone ? SP_UNSAMPLED_SHORT_TASKS : cpu->cause;
        balance->timer_is_gone = false;
        SP_TRY(report(coverage, account, cause, overdue / period * period, time_ns));
    }
    if (covered_ns)
        account->since_ns = time_ns;
    return NULL;
}

static struct sp_error *open_account(struct sp_coverage *coverage, const struct sp_record *record,
                                     struct sp_account **account)
{
    struct sp_map_entry *entry = sp_map_insert(&coverage->accounts, record->tid);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer)
        entry->pointer = calloc(1, sizeof **account);
    SP_TRY_ALLOC(*account = entry->pointer);
    (*account)->pid = record->pid;
    (*account)->tid = record->tid;
    return NULL;
}

static struct sp_error *put_balance_first(struct sp_account *account, size_t cpu)
{
    size_t place = 0;
    while (place < account->balances.count && account->balances.items[place].cpu != cpu)
        place++;
    if (place == account->balances.count)
        SP_TRY(sp_vector_push(&account->balances, (struct balance){.cpu = cpu}));
    struct balance found = account->balances.items[place];
    account->balances.items[place] = account->balances.items[0];
    account->balances.items[0] = found;
    return NULL;
}

/* A thread can seem to be on its latest CPU still, if the switch that took it off was lost. */
static void take_off_cpu(struct sp_coverage *coverage, const struct sp_account *account)
{
    if (!account->balances.count)
        return;
    struct sp_covered_cpu *cpu = &coverage->cpus.items[account->balances.items[0].cpu];
    if (cpu->running == account)
        cpu->running = NULL;
}

static struct sp_error *start_running(struct sp_coverage *coverage, size_t cpu,
                                      const struct sp_record *record)
{
    struct sp_account *account;
    SP_TRY(open_account(coverage, record, &account));
    take_off_cpu(coverage, account);
    SP_TRY(put_balance_first(account, cpu));
    account->since_ns = record->time_ns;
    account->last_ran_ns = record->time_ns;
    coverage->cpus.items[cpu].running = account;
    coverage->cpus.items[cpu].charged_until_ns = record->time_ns;
    return NULL;
}

static struct sp_error *report_unfinished_periods(struct sp_coverage *coverage,
                                                  struct sp_account *account, uint64_t time_ns)
{
    int64_t uncovered = 0;
    SP_FOR_EACH (balance, &account->balances)
        uncovered += balance->uncovered_ns;
    return report(coverage, account, SP_UNSAMPLED_SHORT_TASKS,
                  SP_MIN(uncovered, coverage->uncovered_ns), time_ns);
}

static struct sp_error *close_account(struct sp_coverage *coverage, uint32_t tid, uint64_t time_ns)
{
    struct sp_account *account = sp_map_pointer(&coverage->accounts, tid);
    if (!account)
        return NULL;
    SP_TRY(report_unfinished_periods(coverage, account, time_ns));
    take_off_cpu(coverage, account);
    sp_map_remove(&coverage->accounts, tid);
    destroy_account(account);
    return NULL;
}

/* The timer runs on through an exec, so an unfinished period passes to the new program. */
static struct sp_error *follow_exec(struct sp_coverage *coverage, size_t place,
                                    const struct sp_record *record)
{
    struct sp_covered_cpu *cpu = &coverage->cpus.items[place];
    SP_TRY(charge(coverage, cpu, record->time_ns, 0));
    /* A thread that is not the main one gets another tid. */
    if (cpu->running && cpu->running->tid != record->tid)
        SP_TRY(close_account(coverage, cpu->running->tid, record->time_ns));
    return start_running(coverage, place, record);
}

static struct sp_error *end_exit(struct sp_coverage *coverage, struct sp_covered_cpu *cpu,
                                 uint64_t time_ns)
{
    struct sp_exiting_thread thread = cpu->exiting;
    if (!thread.tid)
        return NULL;
    cpu->exiting.tid = 0;
    coverage->exiting_threads--;
    uint64_t end_ns = SP_MAX(SP_MIN(time_ns, thread.latest_end_ns), thread.start_ns);
    struct sp_unsampled_time time = {
        thread.pid,
        thread.tid,
        time_ns,
        {SP_UNSAMPLED_EXIT, thread.start_ns, end_ns - thread.start_ns}};
    return sp_vector_push(&coverage->reports, time);
}

static void note_timer_gone(struct sp_coverage *coverage, const struct sp_covered_cpu *cpu)
{
    struct sp_account *previous = sp_map_pointer(&coverage->accounts, cpu->previous_tid);
    if (!previous)
        return;
    SP_FOR_EACH (balance, &previous->balances) {
        if (&coverage->cpus.items[balance->cpu] == cpu)
            balance->timer_is_gone = true;
    }
}

static struct sp_error *follow_exit(struct sp_coverage *coverage, struct sp_covered_cpu *cpu,
                                    const struct sp_record *record)
{
    if (cpu->running && cpu->running->tid == record->tid) {
        SP_TRY(charge(coverage, cpu, record->time_ns, 0));
        SP_TRY(end_exit(coverage, cpu, record->time_ns));
        uint64_t longest_ns = SP_MAX(cpu->running->total_ns, ALLOWED_EXIT_NS);
        cpu->exiting = (struct sp_exiting_thread){record->pid, record->tid, record->task.parent_pid,
                                                  record->time_ns, record->time_ns + longest_ns};
        coverage->exiting_threads++;
        note_timer_gone(coverage, cpu);
    }
    return close_account(coverage, record->tid, record->time_ns);
}

/* An exit is over when another thread gets its CPU, or one that may have waited for it wakes. */
static struct sp_error *follow_switch_in(struct sp_coverage *coverage, size_t place,
                                         const struct sp_record *record)
{
    if (record->time_ns - coverage->cpus.items[place].left_ns > LONGEST_SWITCH_NS)
        coverage->cpus.items[place].previous_tid = 0;
    for (size_t i = 0; coverage->exiting_threads && i < coverage->cpus.count; i++) {
        struct sp_covered_cpu *cpu = &coverage->cpus.items[i];
        if (i == place || record->pid == cpu->exiting.parent_pid || record->pid == cpu->exiting.pid)
            SP_TRY(end_exit(coverage, cpu, record->time_ns));
    }
    SP_TRY(start_running(coverage, place, record));
    coverage->switches_in++;
    const struct sp_covered_cpu *cpu = &coverage->cpus.items[place];
    if (cpu->previous_tid && cpu->previous_tid != record->tid)
        cpu->running->balances.items[0].shares_timer = true;
    adjust(coverage, cpu->running, (int64_t)coverage->switch_cost_ns);
    return NULL;
}

struct sp_error *sp_coverage_observe(struct sp_coverage *coverage, size_t place,
                                     const struct sp_record *record)
{
    struct sp_covered_cpu *cpu = &coverage->cpus.items[place];
    bool is_running = cpu->running && cpu->running->tid == record->tid;
    switch (record->type) {
    case SP_RECORD_SAMPLE:
        if (is_running)
            return charge(coverage, cpu, record->time_ns, record->sample.weight);
        /* A thread may have had its CPU since before we attached to it. */
        if (cpu->has_switched)
            return NULL;
        return start_running(coverage, place, record);
    case SP_RECORD_SWITCH:
        cpu->has_switched = true;
        if (!(record->context_switch.flags & SP_SWITCH_OUT))
            return follow_switch_in(coverage, place, record);
        if (is_running)
            SP_TRY(charge(coverage, cpu, record->time_ns, 0));
        cpu->running = NULL;
        cpu->previous_tid = record->tid;
        cpu->left_ns = record->time_ns;
        return NULL;
    case SP_RECORD_GAP: /* what came before it has another cause than what follows */
        return charge(coverage, cpu, record->time_ns, 0);
    case SP_RECORD_EXEC:
        return follow_exec(coverage, place, record);
    case SP_RECORD_EXIT:
        cpu->has_switched = true;
        return follow_exit(coverage, cpu, record);
    default:
        return NULL;
    }
}

void sp_coverage_forget_cpu(struct sp_coverage *coverage, size_t cpu)
{
    coverage->cpus.items[cpu].running = NULL;
    coverage->cpus.items[cpu].has_switched = true;
    coverage->losses++;
}

struct sp_error *sp_coverage_advance(struct sp_coverage *coverage, uint64_t time_ns, bool last)
{
    SP_FOR_EACH (cpu, &coverage->cpus) {
        SP_TRY(charge(coverage, cpu, time_ns, 0));
        if (last || time_ns >= cpu->exiting.latest_end_ns)
            SP_TRY(end_exit(coverage, cpu, time_ns));
    }
    if (!last)
        return NULL;
    SP_MAP_FOR_EACH (entry, &coverage->accounts)
        SP_TRY(report_unfinished_periods(coverage, entry->pointer, time_ns));
    return NULL;
}

bool sp_coverage_next(struct sp_coverage *coverage, struct sp_record *record)
{
    if (coverage->next_report == coverage->reports.count) {
        coverage->next_report = 0;
        coverage->reports.count = 0;
        return false;
    }
    const struct sp_unsampled_time *time = &coverage->reports.items[coverage->next_report++];
    record->type = SP_RECORD_UNSAMPLED;
    record->pid = time->pid;
    record->tid = time->tid;
    record->time_ns = time->time_ns;
    record->unsampled = time->record;
    return true;
}
