/* The builtins that are written in kernel IR. So that a process pays only for those it uses, the
 * files are indexed by the lines that start a declaration, and each is parsed on first use. */
#include <string.h>

#include "codegen/front/shared.h"
#include "codegen/front/syntax.h"
#include "support/embedded.h"

typedef struct {
    const char *file;
    const char *start;
    uint32_t line;
} declaration_site;

typedef struct {
    LIST(declaration_site) sites;
    const declaration *last; /* once they are parsed */
} library_entry;

typedef struct {
    table entries;
    LIST(const char *) names;
} library_index;

typedef struct {
    const char *name;
    uint32_t position;
    const declaration *found;
} query;

static library_index library;

/* Where the name starts if `line` begins a declaration; else NULL. */
static const char *declared_name(const char *line)
{
    static const char *const openings[] = {"func ", "grad func ", "replay func ", "const ",
                                           "struct "};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (line[0] == openings[i][0] && strncmp(line, openings[i], strlen(openings[i])) == 0)
            return line + strlen(openings[i]);
    }
    return NULL;
}

static void index_file(arena *memory, library_index *index, const embedded_file *file)
{
    uint32_t number = 1;
    for (const char *line = file->text; line; number++) {
        const char *start = declared_name(line);
        if (start) {
            const char *name = arena_strndup(memory, start, strcspn(start, " (:={"));
            library_entry *entry = table_get(&index->entries, name);
            if (!entry) {
                entry = NEW(memory, library_entry);
                table_set(memory, &index->entries, name, entry);
                PUSH(memory, &index->names, name);
            }
            PUSH(memory, &entry->sites, ((declaration_site){file->path, line, number}));
        }
        const char *end = strchr(line, '\n');
        line = end ? end + 1 : NULL;
    }
}

/* Results are published whole, here and below, so that running out of memory leaves no trace. */
static void ensure_index(arena *memory)
{
    if (library.names.count)
        return;
    const char *folder = "library/";
    library_index index = {0};
    for (const embedded_file *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, folder, strlen(folder)) == 0)
            index_file(memory, &index, file);
    }
    library = index;
}

static const declaration *parse_entry(arena *memory, const library_entry *entry)
{
    const declaration *last = NULL;
    for (uint32_t i = 0; i < entry->sites.count; i++) {
        const declaration_site *site = &entry->sites.items[i];
        lexer in = lexer_start(memory, site->file, site->start, site->line);
        declaration *parsed = parse_declaration(&in);
        parsed->in_library = true;
        parsed->earlier = last;
        last = parsed;
    }
    return last;
}

static void find_by_name(arena *memory, void *context)
{
    query *wanted = context;
    ensure_index(memory);
    library_entry *entry = table_get(&library.entries, wanted->name);
    if (entry && !entry->last)
        entry->last = parse_entry(memory, entry);
    wanted->found = entry ? entry->last : NULL;
}

static void find_by_position(arena *memory, void *context)
{
    query *wanted = context;
    ensure_index(memory);
    if (wanted->position < library.names.count)
        wanted->name = library.names.items[wanted->position];
}

const declaration *library_find(const char *name)
{
    query wanted = {.name = name};
    front_with_shared(find_by_name, &wanted);
    return wanted.found;
}

const char *library_name(uint32_t index)
{
    query wanted = {.position = index};
    front_with_shared(find_by_position, &wanted);
    return wanted.name;
}
