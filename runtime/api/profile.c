/* What a finished profile gives: its activities, a table of them, and a trace. */
#include "runtime/device/profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/abi.h"
#include "support/memory.h"
#include "support/table.h"
#include "support/text.h"

enum {
    FIRST_DEVICE_TRACK = 1000 /* those below are the host's threads */
};

static const double MILLI = 1e3;
static const double MICRO = 1e6;
static const double PERCENT = 100;

typedef struct {
    const char *label;
    const char *device;
    uint64_t calls;
    double seconds;
    double compile_seconds;
} table_row;

typedef struct {
    const aj_profile *profile;
    arena memory;
    text out;
    table places;    /* by kernel */
    table ambiguous; /* the names of kernels from several places */
} report;

static aj_status check_ended(const aj_profile *profile)
{
    return profile->is_open ? fail(AJ_ERR_STATE, "end the profile before reading it") : AJ_OK;
}

aj_status aj_profile_list(const aj_profile *profile, aj_activity_visitor visit, void *context)
{
    REQUIRE(profile);
    REQUIRE(visit);
    TRY(check_ended(profile));
    for (uint32_t i = 0; i < profile->records.count; i++) {
        const activity_record *record = &profile->records.items[i];
        visit(&(aj_activity){sizeof(aj_activity), record->kind, record->device, record->name,
                             record->purpose, record->start, record->seconds},
              context);
    }
    return AJ_OK;
}

static char *key_of(report *r, const activity_record *record)
{
    return arena_printf(&r->memory, "%" PRIxPTR " %s", record->kernel, record->name);
}

static void find_places(report *r)
{
    table first_places = {0}; /* by name */
    for (uint32_t i = 0; i < r->profile->records.count; i++) {
        const activity_record *record = &r->profile->records.items[i];
        if (!record->file)
            continue;
        const char *slash = strrchr(record->file, '/');
        char *place =
            arena_printf(&r->memory, "%s:%u", slash ? slash + 1 : record->file, record->line);
        const char *first = table_get(&first_places, record->name);
        table_set(&r->memory, &r->places, key_of(r, record), place);
        if (!first)
            table_set(&r->memory, &first_places, record->name, place);
        else if (strcmp(first, place) != 0)
            table_set(&r->memory, &r->ambiguous, record->name, place);
    }
}

static const char *label_of(report *r, const activity_record *record)
{
    const char *name = record->name;
    if (!*record->purpose)
        return arena_printf(&r->memory, "(%s)", name);
    const char *place =
        table_get(&r->ambiguous, name) ? table_get(&r->places, key_of(r, record)) : NULL;
    if (place)
        name = arena_printf(&r->memory, "%s at %s", name, place);
    if (strcmp(record->purpose, "kernel") == 0)
        return name;
    return arena_printf(&r->memory, "%s, %s", name, record->purpose);
}

/* With that many decimals, whatever the locale. */
static const char *decimal(report *r, double value, int decimals)
{
    int64_t scale = 1;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    int64_t units = llround(fmax(value, 0) * (double)scale);
    return arena_printf(&r->memory, "%" PRId64 ".%0*" PRId64, units / scale, decimals,
                        units % scale);
}

/* ---------------------------------------------------------------------------------------- table */

static int slowest_first(const void *a, const void *b)
{
    const table_row *first = *(table_row *const *)a;
    const table_row *second = *(table_row *const *)b;
    if (first->seconds != second->seconds)
        return first->seconds > second->seconds ? -1 : 1;
    return strcmp(first->label, second->label);
}

static void write_row(report *r, const table_row *row, int width, double total)
{
    double each = row->calls ? row->seconds / (double)row->calls : 0;
    text_printf(&r->out, "%-*s  %-6s %8" PRIu64 " %11s %6s%% %10s %11s\n", width, row->label,
                row->device, row->calls, decimal(r, MILLI * row->seconds, 3),
                decimal(r, total > 0 ? PERCENT * row->seconds / total : 0, 1),
                decimal(r, MICRO * each, 1), decimal(r, MILLI * row->compile_seconds, 1));
}

static void count(table_row *row, const activity_record *record)
{
    bool compiles = record->kind == AJ_ACTIVITY_COMPILE;
    *(compiles ? &row->compile_seconds : &row->seconds) += record->seconds;
    row->calls += !compiles;
}

/* A graph's time is that of its steps, which have rows of their own. */
static void write_table(void *context)
{
    report *r = context;
    find_places(r);
    table by_name = {0};
    LIST(table_row *) rows = {0};
    table_row total = {.label = "total", .device = ""};
    size_t width = strlen("kernel");
    for (uint32_t i = 0; i < r->profile->records.count; i++) {
        const activity_record *record = &r->profile->records.items[i];
        if (record->kind == AJ_ACTIVITY_GRAPH)
            continue;
        const char *label = label_of(r, record);
        const char *key = arena_printf(&r->memory, "%s %s", record->device->name, label);
        table_row *row = table_get(&by_name, key);
        if (!row) {
            row = NEW(&r->memory, table_row);
            *row = (table_row){.label = label, .device = record->device->name};
            table_set(&r->memory, &by_name, key, row);
            PUSH(&r->memory, &rows, row);
            width = strlen(label) > width ? strlen(label) : width;
        }
        count(row, record);
        count(&total, record);
    }
    if (rows.count)
        qsort((void *)rows.items, rows.count, sizeof *rows.items, slowest_first);

    text_printf(&r->out, "%-*s  %-6s %8s %11s %7s %10s %11s\n", (int)width, "kernel", "device",
                "calls", "ms", "share", "us/call", "compile ms");
    for (uint32_t i = 0; i < rows.count; i++)
        write_row(r, rows.items[i], (int)width, total.seconds);
    write_row(r, &total, (int)width, total.seconds);
    text_printf(&r->out, "in %s ms of wall time\n", decimal(r, MILLI * r->profile->seconds, 3));
}

/* ---------------------------------------------------------------------------------------- trace */

static void write_json_string(report *r, const char *string)
{
    text_puts(&r->out, "\"");
    for (; *string; string++) {
        if (*string == '"' || *string == '\\' || (unsigned char)*string < ' ')
            text_printf(&r->out, "\\u%04x", (unsigned)*string);
        else
            text_append(&r->out, string, 1);
    }
    text_puts(&r->out, "\"");
}

/* Gives the record's track, and names it if it is new. */
static uint64_t track_of(report *r, table *named, const activity_record *record)
{
    bool on_host = record->kind == AJ_ACTIVITY_COMPILE || device_is_host(record->device);
    uint64_t track =
        on_host ? record->thread : FIRST_DEVICE_TRACK + (uint64_t)record->device->ordinal;
    char *name = on_host ? arena_printf(&r->memory, "thread %" PRIu64, track)
                         : arena_printf(&r->memory, "%s", record->device->name);
    if (!table_get(named, name)) {
        table_set(&r->memory, named, name, name);
        text_printf(&r->out,
                    ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%" PRIu64
                    ",\"name\":\"thread_name\",\"args\":{\"name\":\"%s\"}}",
                    track, name);
    }
    return track;
}

static void write_trace(void *context)
{
    static const char *const categories[] = {
        [AJ_ACTIVITY_LAUNCH] = "launch", [AJ_ACTIVITY_COMPILE] = "compile",
        [AJ_ACTIVITY_COPY] = "copy",     [AJ_ACTIVITY_FILL] = "fill",
        [AJ_ACTIVITY_GRAPH] = "graph",   [AJ_ACTIVITY_OWN_LAUNCH] = "launch"};
    report *r = context;
    find_places(r);
    table named = {0};
    text_puts(&r->out, "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\","
                       "\"args\":{\"name\":\"adjit\"}}");
    for (uint32_t i = 0; i < r->profile->records.count; i++) {
        const activity_record *record = &r->profile->records.items[i];
        uint64_t track = track_of(r, &named, record);
        text_printf(&r->out,
                    ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%" PRIu64
                    ",\"ts\":%s,\"dur\":%s,\"cat\":\"%s\",\"name\":",
                    track, decimal(r, MICRO * record->start, 3),
                    decimal(r, MICRO * record->seconds, 3), categories[record->kind]);
        const char *verb = record->kind == AJ_ACTIVITY_COMPILE ? "compile " : "";
        write_json_string(r, arena_printf(&r->memory, "%s%s", verb, label_of(r, record)));
        text_puts(&r->out, "}");
    }
    text_puts(&r->out, "\n]}\n");
}

aj_status aj_profile_report(const aj_profile *profile, uint32_t form, char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(profile);
    TRY(check_ended(profile));
    if (form != AJ_PROFILE_TABLE && form != AJ_PROFILE_TRACE)
        return fail(AJ_ERR_ARGUMENT, "aj_profile_report has no form %u", form);
    report r = {.profile = profile};
    r.out.memory = &r.memory;
    aj_status status = attempt(form == AJ_PROFILE_TABLE ? write_table : write_trace, &r);
    if (status == AJ_OK) {
        *out = mem_strdup(text_string(&r.out));
        status = *out ? AJ_OK : AJ_ERR_MEMORY;
    }
    arena_free(&r.memory);
    return status;
}
