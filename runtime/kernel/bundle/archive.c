/* A number is in LEB128, a signed one zigzagged first. A string or blob is its position among those
 * so far, and the first time also its size and bytes. */
#include "runtime/kernel/bundle/archive.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cache/hash.h"

enum {
    DIGIT_BITS = 7,
    MORE_DIGITS = 1 << DIGIT_BITS
};

void archive_require(const archive *file, bool condition, const char *what)
{
    if (!condition)
        raise_error(file->reading ? AJ_ERR_SOURCE : AJ_ERR_UNSUPPORTED, "%s", what);
}

static size_t bytes_left(const archive *file)
{
    return (size_t)(file->end - file->next);
}

static uint64_t read_number(archive *file)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += DIGIT_BITS) {
        archive_require(file, bytes_left(file) && shift < 64, "a number has no end");
        uint8_t digit = *file->next++;
        value |= (uint64_t)(digit % MORE_DIGITS) << shift;
        if (digit < MORE_DIGITS)
            return value;
    }
}

static void write_number(archive *file, uint64_t value)
{
    do {
        uint8_t digit = value % MORE_DIGITS;
        value /= MORE_DIGITS;
        text_append(&file->out, (const char *)&(uint8_t){value ? digit | MORE_DIGITS : digit}, 1);
    } while (value);
}

uint64_t archive_number(archive *file, uint64_t value, uint64_t most)
{
    if (file->reading)
        value = read_number(file);
    else
        write_number(file, value);
    archive_require(file, value <= most, "a number is too large");
    return value;
}

int64_t archive_signed(archive *file, int64_t value, int64_t least, int64_t most)
{
    uint64_t doubled = (uint64_t)value << 1;
    uint64_t zigzag = archive_number(file, value < 0 ? ~doubled : doubled, UINT64_MAX);
    value = (int64_t)(zigzag % 2 ? ~(zigzag >> 1) : zigzag >> 1);
    archive_require(file, value >= least && value <= most, "a number is out of range");
    return value;
}

bool archive_flag(archive *file, bool value)
{
    return archive_number(file, value, 1);
}

double archive_real(archive *file, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits = archive_number(file, bits, UINT64_MAX);
    memcpy(&value, &bits, sizeof bits);
    archive_require(file, isfinite(value) && value >= 0, "a cost is out of range");
    return value;
}

uint32_t archive_index(archive *file, uint32_t value, uint32_t count)
{
    uint64_t index = archive_number(file, value, UINT64_MAX);
    archive_require(file, index < count, "an index is out of range");
    return (uint32_t)index;
}

static blob read_blob(archive *file)
{
    arena *memory = file->out.memory;
    uint32_t position = archive_index(file, 0, file->pieces.count + 1);
    if (position == file->pieces.count) {
        uint64_t size = read_number(file);
        archive_require(file, size <= bytes_left(file), "a string has no end");
        blob piece = {memcpy(arena_alloc(memory, size + 1, 1), file->next, size), size};
        file->next += size;
        PUSH(memory, &file->pieces, piece);
    }
    return file->pieces.items[position];
}

static void write_blob(archive *file, blob value)
{
    arena *memory = file->out.memory;
    cache_key hash = hash_bytes(value);
    const char *key = arena_printf(memory, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
    const uint32_t *position = table_get(&file->positions, key);
    write_number(file, position ? *position : file->pieces.count);
    if (position)
        return;
    table_set(memory, &file->positions, key,
              arena_copy(memory, &file->pieces.count, 1, sizeof *position));
    PUSH(memory, &file->pieces, value);
    write_number(file, value.size);
    text_append(&file->out, value.data, value.size);
}

blob archive_blob(archive *file, blob value)
{
    if (file->reading)
        return read_blob(file);
    write_blob(file, value);
    return value;
}

const char *archive_text(archive *file, const char *value)
{
    return archive_blob(file, (blob){(void *)value, file->reading ? 0 : strlen(value)}).data;
}

const char *archive_optional_text(archive *file, const char *value)
{
    return archive_flag(file, value != NULL) ? archive_text(file, value) : NULL;
}

void *archive_items(archive *file, const void *items, uint32_t count, size_t size)
{
    if (!file->reading)
        return arena_copy(file->out.memory, items, count, size);
    archive_require(file, count <= bytes_left(file), "a list has no end");
    return arena_alloc(file->out.memory, count, size);
}
