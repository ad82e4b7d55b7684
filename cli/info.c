/* adjit info: a summary of the machine for bug reports, as text or as JSON. */
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "commands.h"

enum {
    MEBIBYTE_BITS = 20
};

typedef struct {
    bool json;
    const char *separator; /* comes before the next member of a JSON list or object */
} writer;

/* Paths may hold any bytes, and JSON must be UTF-8. */
static void print_json_string(const char *text)
{
    putchar('"');
    for (size_t length = 1; *text; text += length) {
        length = mbrlen(text, strlen(text), &(mbstate_t){0});
        if (length > strlen(text)) {
            length = 1;
            printf("\\ufffd");
        } else if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') {
            printf("\\u%04x", *text);
        } else {
            printf("%.*s", (int)length, text);
        }
    }
    putchar('"');
}

static void start_member(writer *out, const char *name)
{
    printf("%s\n    \"%s\": {", out->separator, name);
    out->separator = ",";
}

static const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

static void print_part(const aj_part_info *part, void *context)
{
    writer *out = context;
    if (!out->json) {
        printf("%-7s %s, %s%s%s\n", part->name, part->available ? "yes" : "no", part->version,
               *part->version ? ", " : "", part->detail);
        return;
    }
    start_member(out, part->name);
    printf("\"available\": %s, \"version\": ", json_bool(part->available));
    print_json_string(part->version);
    printf(", \"detail\": ");
    print_json_string(part->detail);
    printf("}");
}

/* The devices that can be given access to `owner`'s memory. */
static void print_peers(const writer *out, aj_device *owner)
{
    int found = 0;
    for (size_t i = 0; aj_device_at(i); i++) {
        aj_device *peer = aj_device_at(i);
        bool supported = false;
        if (peer == owner ||
            aj_peer_access_get(owner, peer, AJ_PEER_MEMORY, &supported, NULL) != AJ_OK ||
            !supported)
            continue;
        printf(out->json ? "%s\"%s\"" : "%s%s", found++ ? ", " : "", aj_device_name(peer));
    }
    if (!found && !out->json)
        printf("none");
}

static aj_status print_device(writer *out, aj_device *device)
{
    aj_device_info info = {.size = sizeof info};
    aj_status status = aj_device_describe(device, &info);
    if (status != AJ_OK)
        return status;

    if (out->json) {
        start_member(out, aj_device_name(device));
        printf("\"model\": ");
        print_json_string(info.model);
        printf(", \"architecture\": %d, \"processors\": %d, \"bytes\": %" PRIu64 ", \"peers\": [",
               info.architecture, info.processors, info.total_bytes);
        print_peers(out, device);
        printf("]}");
        return AJ_OK;
    }
    printf("%-7s %s, %" PRIu64 " MiB", aj_device_name(device), info.model,
           info.total_bytes >> MEBIBYTE_BITS);
    if (info.architecture) {
        printf(", sm_%d, %d multiprocessors; peers: ", info.architecture, info.processors);
        print_peers(out, device);
    }
    printf("\n");
    return AJ_OK;
}

static void print_flags_part(writer *out)
{
    build_flags flags;
    bool is_found = find_build_flags(&flags);
    print_part(&(aj_part_info){sizeof(aj_part_info), is_found, "flags", "", flags.text}, out);
}

static int print_only_flags(void)
{
    build_flags flags;
    bool is_found = find_build_flags(&flags);
    (void)fprintf(is_found ? stdout : stderr, "%s\n", flags.text);
    return is_found ? EXIT_SUCCESS : EXIT_FAILURE;
}

int run_info(int count, char **arguments)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"flags", no_argument, NULL, 'f'}, {0}};
    writer out = {.separator = ""};
    bool only_flags = false;
    for (int option; (option = next_option(count, arguments, options)) != -1;) {
        if (option == '?')
            return EXIT_USAGE;
        out.json |= option == 'j';
        only_flags |= option == 'f';
    }
    if (optind < count)
        return usage_error("info takes no '%s'", arguments[optind]);
    if (only_flags)
        return out.json ? usage_error("info takes --json or --flags, not both")
                        : print_only_flags();
    (void)setlocale(LC_CTYPE, "C.UTF-8");

    printf(out.json ? "{\n  \"version\": \"%s\",\n  \"parts\": {" : "adjit %s\n\n", aj_version());
    int status = aj_system_describe(print_part, &out) == AJ_OK ? EXIT_SUCCESS : library_error();
    print_flags_part(&out);
    printf(out.json ? "\n  },\n  \"devices\": {" : "\nDevices\n");
    out.separator = "";
    for (size_t i = 0; aj_device_at(i); i++) {
        if (print_device(&out, aj_device_at(i)) != AJ_OK)
            status = library_error();
    }
    if (out.json)
        printf("\n  }\n}\n");
    return status;
}
