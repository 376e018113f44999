#include <errno.h>
#include <msgpack.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/version.h"
#include "common/profile/ledger.h"
#include "common/profile/snapshot.h"
#include "common/profile/snapshot_schema.h"

struct encoder {
    const struct profile *profile;
    msgpack_packer packer;
    snapshot_write_fn *write;
    void *context;
    int failure;
    size_t used;
    char chunk[SNAPSHOT_CHUNK_BYTES];
};

static void flush(struct encoder *encoder)
{
    if (!encoder->failure && encoder->used)
        encoder->failure = encoder->write(encoder->context, encoder->chunk, encoder->used);
    encoder->used = 0;
}

static int append(void *data, const char *bytes, size_t length)
{
    struct encoder *encoder = data;
    if (length == 1 && encoder->used < sizeof encoder->chunk) { /* most values, so spare a call */
        encoder->chunk[encoder->used++] = *bytes;
        return 0;
    }
    while (length) {
        if (encoder->used == sizeof encoder->chunk)
            flush(encoder);
        size_t part = MIN(length, sizeof encoder->chunk - encoder->used);
        memcpy(encoder->chunk + encoder->used, bytes, part);
        encoder->used += part;
        bytes += part;
        length -= part;
    }
    return 0;
}

static void put_text(struct encoder *encoder, const char *text)
{
    msgpack_pack_str_with_body(&encoder->packer, text, strlen(text));
}

static void put_number(struct encoder *encoder, const char *key, uint64_t number)
{
    put_text(encoder, key);
    msgpack_pack_uint64(&encoder->packer, number);
}

static inline void put_field(struct encoder *encoder, const struct column *column, const char *row)
{
    msgpack_packer *packer = &encoder->packer;
    const void *field = row + column->offset;
    const uint32_t *word = field;
    switch (column->type) {
    case COLUMN_INDEX_OR_NIL:
        if (*word == PROFILE_NONE) {
            msgpack_pack_nil(packer);
            break;
        }
        __attribute__((fallthrough));
    case COLUMN_U32:
    case COLUMN_INDEX:
        msgpack_pack_uint32(packer, *word);
        break;
    case COLUMN_ORDINAL:
        if (*word)
            msgpack_pack_uint32(packer, *word - 1);
        else
            msgpack_pack_nil(packer);
        break;
    case COLUMN_I32:
        msgpack_pack_int32(packer, (int32_t)*word);
        break;
    case COLUMN_U64:
    case COLUMN_WEIGHT:
    case COLUMN_SPAN:
        msgpack_pack_uint64(packer, *(const uint64_t *)field);
        break;
    case COLUMN_BOOL:
        (*(const bool *)field ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case COLUMN_TEXT:
        put_text(encoder, profile_text(encoder->profile, *word));
        break;
    case COLUMN_ENUM:
        put_text(encoder, column->names[*word]);
        break;
    }
}

static void put_table(struct encoder *encoder, const struct table *table)
{
    put_text(encoder, table->name);
    msgpack_pack_map(&encoder->packer, table->column_count);
    for (size_t i = 0; i < table->column_count && !encoder->failure; i++) {
        const struct column *column = &table->columns[i];
        put_text(encoder, column->name);
        if (table == &snapshot_recording) {
            put_field(encoder, column, (const char *)&encoder->profile->recording);
            continue;
        }
        const struct table_rows *rows = snapshot_rows(encoder->profile, table);
        msgpack_pack_array(&encoder->packer, rows->count);
        for (size_t row = 0; row < rows->count; row++)
            put_field(encoder, column, rows->items + row * table->row_bytes);
    }
}

static void put_ledger(struct encoder *encoder, const struct ledger *ledger)
{
    put_text(encoder, "ledger");
    msgpack_pack_map(&encoder->packer, 4);
    put_number(encoder, "kernel_ns", ledger->kernel_ns);
    put_number(encoder, "sampled_ns", ledger->sampled_ns);
    put_number(encoder, "unsampled_ns", ledger->unsampled_ns);
    put_number(encoder, "truncated_ns", ledger->truncated_ns);
}

int snapshot_encode(const struct profile *profile, snapshot_write_fn *write, void *context)
{
    AUTO(ledger_deinit) struct ledger ledger = {0};
    AUTO_FREE struct encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder || ledger_init(&ledger, profile, ledger_sampled_ns(profile)) < 0)
        return -ENOMEM;
    encoder->profile = profile;
    encoder->write = write;
    encoder->context = context;
    msgpack_packer_init(&encoder->packer, encoder, append);

    msgpack_pack_map(&encoder->packer, 4 + TABLE_COUNT);
    put_number(encoder, "version", SNAPSHOT_VERSION);
    put_text(encoder, "generator");
    put_text(encoder, "profd " PROFD_VERSION);
    put_table(encoder, &snapshot_recording);
    put_ledger(encoder, &ledger);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        put_table(encoder, &snapshot_tables[i]);
    flush(encoder);
    return encoder->failure;
}
