/* Indexes the sections of the embedded .inc files, and copies those that are needed. */
#include "codegen/emit/prelude.h"

#include <stdbool.h>
#include <string.h>

#include "support/embedded.h"
#include "support/table.h"

static const char MARKER[] = "\n//@ ";
static const char TYPE_LIST[] = " for ";
static const char NAME_PREFIX[] = "aj_";

typedef struct {
    const char *start;
    size_t length;
} span;

typedef struct {
    span body;
    const char *type; /* what $T stands for, or NULL */
    bool appended;
} section;

typedef struct {
    text *out;
    table sections;
} prelude;

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static size_t name_length(const char *at)
{
    return strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

static void append_placeholder(text *out, char letter, const char *type)
{
    const char *bits = strpbrk(type, "123456789");
    switch (letter) {
    case 'I':
        text_printf(out, "i%s", bits);
        break;
    case 'U':
        text_printf(out, "u%s", bits);
        break;
    case 'N':
        text_puts(out, bits);
        break;
    default:
        text_puts(out, type);
    }
}

static const char *instantiate(arena *memory, span source, const char *type)
{
    text out = {.memory = memory};
    const char *at = source.start;
    const char *end = at + source.length;
    const char *dollar = NULL;
    while (type && at < end && (dollar = memchr(at, '$', (size_t)(end - at - 1)))) {
        text_append(&out, at, (size_t)(dollar - at));
        append_placeholder(&out, dollar[1], type);
        at = dollar + 2;
    }
    text_append(&out, at, (size_t)(end - at));
    return text_string(&out);
}

/* The next space-separated word at *cursor, or NULL. */
static const char *next_word(arena *memory, const char **cursor)
{
    const char *word = *cursor + strspn(*cursor, " \r");
    size_t length = strcspn(word, " \r");
    *cursor = word + length;
    return length ? arena_strndup(memory, word, length) : NULL;
}

static void define_section(prelude *p, span names, span body, const char *type)
{
    arena *memory = p->out->memory;
    section *defined = NEW(memory, section);
    *defined = (section){.body = body, .type = type};
    const char *cursor = instantiate(memory, names, type);
    for (const char *name; (name = next_word(memory, &cursor));)
        table_set(memory, &p->sections, name, defined);
}

static void index_section(prelude *p, const char *heading, span body)
{
    const char *types = strstr(heading, TYPE_LIST);
    if (!types) {
        define_section(p, (span){heading, strlen(heading)}, body, NULL);
        return;
    }
    span names = {heading, (size_t)(types - heading)};
    types += strlen(TYPE_LIST);
    for (const char *type; (type = next_word(p->out->memory, &types));)
        define_section(p, names, body, type);
}

static void index_file(prelude *p, const embedded_file *file)
{
    const char *marker = strstr(file->text, MARKER);
    while (marker) {
        const char *heading = marker + strlen(MARKER);
        const char *body = heading + strcspn(heading, "\n");
        marker = strstr(body, MARKER);
        const char *end = marker ? marker : file->text + file->length;
        index_section(p, arena_strndup(p->out->memory, heading, (size_t)(body - heading)),
                      (span){body, (size_t)(end - body)});
    }
}

/* Past the comment, string literal, name or single character that starts here. */
static const char *skip_token(const char *at)
{
    if (at[0] == '/' && at[1] == '*') {
        const char *end = strstr(at + 2, "*/");
        return end ? end + 2 : at + strlen(at);
    }
    if (at[0] == '/' && at[1] == '/')
        return at + strcspn(at, "\n");
    if (at[0] == '"') {
        for (at++; *at && *at != '"'; at++)
            at += at[0] == '\\' && at[1];
        return *at ? at + 1 : at;
    }
    if (at[0] < '0')
        return at + 1;
    size_t length = name_length(at);
    return at + (length ? length : 1);
}

static void append_needs(prelude *p, const char *code)
{
    arena *memory = p->out->memory;
    for (const char *at = code; *at; at = skip_token(at)) {
        if (!starts_with(at, NAME_PREFIX))
            continue;
        section *needed = table_get(&p->sections, arena_strndup(memory, at, name_length(at)));
        if (!needed || needed->appended)
            continue;
        needed->appended = true;
        const char *body = instantiate(memory, needed->body, needed->type);
        append_needs(p, body);
        text_puts(p->out, body);
    }
}

void prelude_append(text *out, const char *folder, const char *code)
{
    prelude p = {.out = out};
    for (const embedded_file *file = embedded_files; file->path; file++) {
        if (starts_with(file->path, folder) || starts_with(file->path, "common/"))
            index_file(&p, file);
    }
    append_needs(&p, code);
    text_puts(out, "\n");
}
