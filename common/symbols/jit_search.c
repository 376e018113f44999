#include "common/symbols/jit_search.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/map.h"
#include "common/symbols/cursor.h"

#define MAX_NAME_BYTES 4096
#define MAX_FILE_BYTES (INT64_C(4) << 30)
#define MAX_WRITES_PER_RECORD 64 /* on average; more is not a runtime's doing */

#define DUMP_MAGIC 0x4a695444
#define DUMP_FLAG_CYCLES 1 /* its times are the processor's counter */
#define DUMP_HEADER_BYTES 40
#define DUMP_PREFIX_BYTES 16
#define DUMP_LOAD_BYTES 40 /* of a load record, between its prefix and its name */

enum dump_record {
    DUMP_LOAD,
    DUMP_MOVE
};

struct search {
    const query_list *queries;
    jit_finding *found;
    void *context;
    size_t writes_left;
};

static struct search search_start(const query_list *queries, jit_finding *found, void *context)
{
    return (struct search){queries, found, context, MAX_WRITES_PER_RECORD * queries->count};
}

static bool covers_any(const struct search *search, uint64_t start, uint64_t bytes)
{
    size_t first = query_list_from(search->queries, start);
    return first < search->queries->count && search->queries->items[first].address - start < bytes;
}

static int name_range(struct search *search, uint64_t start, uint64_t bytes,
                      struct jit_record record)
{
    const query_list *queries = search->queries;
    int result = 0;
    search->writes_left += MAX_WRITES_PER_RECORD;
    for (size_t i = query_list_from(queries, start);
         result == 0 && i < queries->count && queries->items[i].address - start < bytes; i++)
        result = search->writes_left--
                     ? search->found(search->context, queries->items[i].address, &record)
                     : -EBADMSG;
    return result;
}

/* Reads a whole line, cut to fit. False at the end, also within a line. */
static bool read_line(FILE *stream, char *line, size_t size, int64_t *offset)
{
    size_t length = 0;
    for (int byte; ++*offset, (byte = getc_unlocked(stream)) != '\n';) {
        if (byte == EOF || byte == '\0' || *offset > MAX_FILE_BYTES)
            return false;
        if (length + 1 < size)
            line[length++] = (char)byte;
    }
    line[length - (length && line[length - 1] == '\r')] = '\0';
    return true;
}

int jit_search_perf_map(FILE *stream, const query_list *queries, jit_finding *found, void *context)
{
    struct search search = search_start(queries, found, context);
    char line[MAX_NAME_BYTES];
    int result = 0;
    for (int64_t offset = 0; result == 0 && read_line(stream, line, sizeof line, &offset);) {
        char *size_text, *name;
        uint64_t start = strtoull(line, &size_text, 16), bytes = strtoull(size_text, &name, 16);
        if (name != size_text && *name == ' ' && name[1])
            result = name_range(&search, start, bytes, (struct jit_record){name + 1, offset});
    }
    return result;
}

struct dump {
    FILE *stream;
    uint8_t buffer[DUMP_PREFIX_BYTES + DUMP_LOAD_BYTES + MAX_NAME_BYTES];
};

static struct cursor read_at(struct dump *dump, int64_t offset, size_t bytes)
{
    if (ftello(dump->stream) != offset && fseeko(dump->stream, offset, SEEK_SET) < 0)
        return cursor_over(NULL, 0);
    return cursor_over(dump->buffer, fread(dump->buffer, 1, bytes, dump->stream));
}

/* The name in the load record at `offset`, valid until the next read. */
static const char *read_name(struct dump *dump, int64_t offset)
{
    struct cursor name =
        read_at(dump, offset + DUMP_PREFIX_BYTES + DUMP_LOAD_BYTES, MAX_NAME_BYTES);
    if (name.left == MAX_NAME_BYTES)
        dump->buffer[MAX_NAME_BYTES - 1] = '\0';
    return cursor_string(&name);
}

int jit_search_dump(FILE *stream, const query_list *queries, jit_finding *found, void *context)
{
    struct search search = search_start(queries, found, context);
    struct dump dump = {stream};
    struct cursor header = read_at(&dump, 0, DUMP_HEADER_BYTES);
    uint32_t magic = cursor_u32(&header);
    cursor_u32(&header);
    int64_t offset = cursor_u32(&header);
    cursor_take(&header, 20); /* machine, padding, pid, time */
    bool counts_cycles = cursor_u64(&header) & DUMP_FLAG_CYCLES;
    if (magic != DUMP_MAGIC || offset < DUMP_HEADER_BYTES)
        return header.failed ? 0 : -EBADMSG;

    AUTO(map_deinit) struct map loads = {0}; /* by the code's index, where its record is */
    int result = 0;
    for (uint32_t bytes; result == 0 && offset < MAX_FILE_BYTES - 1; offset += bytes) {
        struct cursor record = read_at(&dump, offset, DUMP_PREFIX_BYTES + DUMP_LOAD_BYTES + 8);
        uint32_t type = cursor_u32(&record);
        bytes = cursor_u32(&record);
        uint64_t time_ns = cursor_u64(&record);
        cursor_take(&record, type == DUMP_MOVE ? 24 : 16); /* ids, vma, the old address */
        uint64_t start = cursor_u64(&record), size = cursor_u64(&record);
        uint64_t index = cursor_u64(&record);
        if (record.failed || bytes < DUMP_PREFIX_BYTES)
            break;
        if (type == DUMP_LOAD && map_put(&loads, index, offset) < 0)
            return -ENOMEM;
        uint32_t load = type <= DUMP_MOVE ? map_get(&loads, index) : MAP_ABSENT;
        const char *name =
            load != MAP_ABSENT && covers_any(&search, start, size) ? read_name(&dump, load) : NULL;
        if (name && *name)
            result =
                name_range(&search, start, size,
                           (struct jit_record){name, offset + bytes, counts_cycles ? 0 : time_ns});
    }
    return result;
}
