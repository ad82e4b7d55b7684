#include "runtime/device/profile.h"

#include <string.h>

#include "codegen/ir/purpose.h"
#include "support/abi.h"
#include "support/lock.h"
#include "support/memory.h"
#include "support/system.h"

_Atomic uint32_t open_profiles;
_Thread_local uint32_t profile_pauses;

static _Thread_local stopwatch *innermost;

/* It changes under the runtime's lock, and owns its names and events. */
typedef struct {
    activity_record *records;
    size_t count;
    size_t capacity;
    bool has_gaps; /* some work could not be timed */
} activity_log;

static activity_log shared_log;

static uint64_t thread_number(void)
{
    static _Atomic uint64_t last;
    static _Thread_local uint64_t own;
    if (!own)
        own = ++last;
    return own;
}

/* --------------------------------------------------------------------------------------- timing */

static bool is_queued(const activity_record *record)
{
    return record->kind != AJ_ACTIVITY_COMPILE && !device_is_host(record->device);
}

/* NULL if it fails. */
static aj_event *mark_stream(aj_device *device)
{
    aj_event *event = NULL;
    if (aj_event_create(device, AJ_EVENT_TIMED, &event) == AJ_OK &&
        aj_event_record(event, NULL) == AJ_OK)
        return event;
    aj_event_release(event);
    return NULL;
}

static void start_clock(activity_record *record)
{
    aj_event_release(record->before);
    record->before = is_queued(record) ? mark_stream(record->device) : NULL;
    record->start = system_seconds();
}

static void free_record(const activity_record *record)
{
    mem_free((char *)record->name);
    mem_free((char *)record->file);
    aj_event_release(record->before);
    aj_event_release(record->after);
}

void stopwatch_start(stopwatch *timer, aj_activity_kind kind, aj_device *device, const char *name)
{
    timer->record.kind = 0;
    if (!is_profiling())
        return;
    *timer = (stopwatch){.record = {.kind = kind, .device = device, .name = name, .purpose = ""},
                         .outer = innermost};
    timer->record.thread = thread_number();
    innermost = timer;
    start_clock(&timer->record);
}

void stopwatch_start_for(stopwatch *timer, aj_activity_kind kind, aj_device *device,
                         const ir_func *fn)
{
    stopwatch_start(timer, kind, device, fn->name);
    if (!timer->record.kind)
        return;
    timer->record.purpose = ir_purpose(fn);
    timer->record.kernel = (uintptr_t)fn->name;
}

/* Under the lock. */
static bool append(const activity_record *record)
{
    activity_log *log = &shared_log;
    if (log->count == log->capacity) {
        size_t capacity = 2 * log->capacity + 1;
        activity_record *grown = mem_resize(log->records, capacity * sizeof *grown);
        if (!grown)
            return false;
        log->records = grown;
        log->capacity = capacity;
    }
    log->records[log->count++] = *record;
    return true;
}

static void keep(activity_record record)
{
    record.seconds = system_seconds() - record.start;
    record.after = record.before ? mark_stream(record.device) : NULL;
    record.name = mem_strdup(record.name);
    record.file = record.file ? mem_strdup(record.file) : NULL;
    bool is_whole = record.name && (record.after || !is_queued(&record));

    runtime_lock();
    bool is_kept = open_profiles && is_whole && append(&record);
    shared_log.has_gaps |= open_profiles && !is_kept;
    runtime_unlock();
    if (!is_kept)
        free_record(&record);
}

aj_status stopwatch_stop(stopwatch *timer, aj_status status)
{
    if (!timer->record.kind)
        return status;
    innermost = timer->outer;
    if (status == AJ_OK)
        keep(timer->record);
    else
        aj_event_release(timer->record.before);
    if (innermost && innermost->record.kind != AJ_ACTIVITY_GRAPH && status == AJ_OK &&
        timer->record.kind == AJ_ACTIVITY_COMPILE)
        start_clock(&innermost->record);
    return status;
}

/* ------------------------------------------------------------------------------------- profiles */

aj_status aj_profile_begin(aj_profile **out)
{
    REQUIRE_OUT(out);
    aj_profile *profile = mem_alloc(sizeof *profile);
    if (!profile)
        return AJ_ERR_MEMORY;
    profile->is_open = true;
    profile->start = system_seconds();
    runtime_lock();
    profile->first = shared_log.count;
    open_profiles++;
    runtime_unlock();
    *out = profile;
    return AJ_OK;
}

/* The last profile to leave frees the log. */
static void leave_log(aj_profile *profile)
{
    activity_log unused = {0};
    profile->is_open = false;
    runtime_lock();
    if (--open_profiles == 0) {
        unused = shared_log;
        shared_log = (activity_log){0};
    }
    runtime_unlock();
    for (size_t i = 0; i < unused.count; i++)
        free_record(&unused.records[i]);
    mem_free(unused.records);
}

/* A device's clock is tied to the host's at its first record. */
static void read_events(activity_record *record, const activity_record *first_on_device)
{
    double since_first = 0;
    or_raise(aj_event_elapsed(first_on_device->before, record->before, &since_first));
    or_raise(aj_event_elapsed(record->before, record->after, &record->seconds));
    record->start = first_on_device->start + since_first;
}

static void take_records(void *context)
{
    aj_profile *profile = context;
    runtime_lock();
    size_t end = shared_log.count;
    bool has_gaps = shared_log.has_gaps;
    runtime_unlock();
    if (has_gaps)
        raise_error(AJ_ERR_MEMORY, "there was no room to time all the work; profile less at once");

    LIST(activity_record) firsts = {0};
    for (size_t i = profile->first; i < end; i++) {
        runtime_lock();
        activity_record record = shared_log.records[i];
        runtime_unlock();
        record.name = arena_strndup(&profile->memory, record.name, strlen(record.name));
        if (record.file)
            record.file = arena_strndup(&profile->memory, record.file, strlen(record.file));
        record.start -= profile->start;
        if (record.before) {
            uint32_t found = 0;
            while (found < firsts.count && firsts.items[found].device != record.device)
                found++;
            if (found == firsts.count)
                PUSH(&profile->memory, &firsts, record);
            read_events(&record, &firsts.items[found]);
        }
        record.before = record.after = NULL;
        PUSH(&profile->memory, &profile->records, record);
    }
}

aj_status aj_profile_end(aj_profile *profile)
{
    REQUIRE(profile);
    if (!profile->is_open)
        return fail(AJ_ERR_STATE, "the profile has ended already");
    aj_status status = attempt(take_records, profile);
    profile->seconds = system_seconds() - profile->start;
    leave_log(profile);
    return status;
}

void aj_profile_release(aj_profile *profile)
{
    if (!profile)
        return;
    if (profile->is_open)
        leave_log(profile);
    arena_free(&profile->memory);
    mem_free(profile);
}
