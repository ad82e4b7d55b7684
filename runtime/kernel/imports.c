#include "runtime/kernel/imports.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codegen/front/parser.h"
#include "support/system.h"
#include "support/text.h"

enum {
    MOST_FILES = 1000,
    REASON_BYTES = 128
};

typedef struct {
    arena *memory;
    text joined;
    LIST(struct stat) seen;
} joining;

static void join_imports(joining *job, const char *path, char *source);

static _Noreturn void cannot_import(const token *name, const char *path, const char *why)
{
    raise_at(AJ_ERR_SOURCE, &name->loc, "cannot import '%s': %s", path, why);
}

static _Noreturn void cannot_read(const token *name, const char *path, int error)
{
    char reason[REASON_BYTES];
    cannot_import(name, path, strerror_r(error, reason, sizeof reason));
}

static bool is_first_sight(joining *job, const struct stat *file)
{
    for (uint32_t i = 0; i < job->seen.count; i++) {
        if (job->seen.items[i].st_dev == file->st_dev && job->seen.items[i].st_ino == file->st_ino)
            return false;
    }
    PUSH(job->memory, &job->seen, *file);
    return true;
}

static char *read_source(arena *memory, const token *name, const char *path, size_t size)
{
    char *bytes = NEW_ARRAY(memory, char, size + 1);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    int error = file >= 0 && system_read(file, bytes, size, 0) ? 0 : errno;
    if (file >= 0)
        close(file);
    if (error)
        cannot_read(name, path, error);
    return (char *)lexer_prepare(memory, path, bytes, size);
}

/* The directive makes messages name the file and its own lines. */
static void append_file(joining *job, const char *path, const char *source)
{
    text_puts(&job->joined, "\n#source \"");
    for (const char *at = path; *at; at++) {
        bool is_plain = (unsigned char)*at >= ' ' && *at != '"' && *at != '\\';
        text_printf(&job->joined, is_plain ? "%c" : "\\x%02x", (unsigned char)*at);
    }
    text_puts(&job->joined, "\"\n");
    text_puts(&job->joined, source);
}

static void join_file(joining *job, const char *importer, const token *name)
{
    const char *slash = name->text[0] == '/' ? NULL : strrchr(importer, '/');
    int folder_length = slash ? (int)(slash + 1 - importer) : 0;
    const char *path = arena_printf(job->memory, "%.*s%s", folder_length, importer, name->text);
    struct stat file;
    if (stat(path, &file) != 0)
        cannot_read(name, path, errno);
    if (!S_ISREG(file.st_mode))
        cannot_import(name, path, "it is not a file");
    if (!is_first_sight(job, &file))
        return;
    if (job->seen.count > MOST_FILES || job->joined.length + (size_t)file.st_size > LONGEST_SOURCE)
        cannot_import(name, path, "a source and its imports may have 1,000 files and 16 MiB");

    char *source = read_source(job->memory, name, path, (size_t)file.st_size);
    join_imports(job, path, source);

    /* Parsed alone first, or an unclosed brace or comment would run on into the next file. */
    lexer in = lexer_start(job->memory, path, source, 1);
    while (parse_declaration(&in))
        continue;
    append_file(job, path, source);
}

/* Also blanks the imports in `source`, which keeps every line and column. */
static void join_imports(joining *job, const char *path, char *source)
{
    lexer in = lexer_start(job->memory, path, source, 1);
    parser p = parser_start(&in);
    while (parser_accept(&p, "import")) {
        if (p.current.kind != TOKEN_STRING)
            parser_expected(&p, "a file's name in double quotes");
        join_file(job, path, &p.current);
        parser_advance(&p);
        parser_accept(&p, ";");
    }
    for (char *at = source; at < p.before_current.next; at++) {
        if (*at != '\n' && *at != '\r')
            *at = ' ';
    }
}

const char *imports_join(arena *memory, const char *path, const char *source, size_t length)
{
    char *copy = (char *)lexer_prepare(memory, path, source, length);
    lexer in = lexer_start(memory, path, copy, 1);
    token first = lexer_next(&in);
    if (!token_is(&first, "import"))
        return NULL;

    joining job = {.memory = memory, .joined.memory = memory};
    struct stat file;
    if (stat(path, &file) == 0)
        is_first_sight(&job, &file);
    join_imports(&job, path, copy);
    append_file(&job, path, copy);
    return text_string(&job.joined);
}
