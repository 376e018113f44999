#include "common/format/pprof_split.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/format/pprof_message.h"
#include "common/format/pprof_rows.h"
#include "common/profile/limits.h"

#define MAX_LABELS (LIMIT_LABELS + 1) /* with the thread's name */
#define MAX_TYPES 4

/* A sample, kept unpacked until the piece ends so that its twins can be added to it. */
struct row {
    size_t start; /* in `words`: its locations, then a key and a value for each label */
    uint32_t depth, label_count;
    int64_t values[MAX_TYPES];
};

enum kind {
    MAPPINGS,
    FUNCTIONS,
    LOCATIONS,
    STRINGS,
    KIND_COUNT
};

struct piece {
    struct pprof_rows rows; /* all but the samples */
    ARRAY(struct row) samples;
    ARRAY(uint64_t) words;
    size_t sample_bytes; /* at most, once they are packed */
    struct map twins;
    struct map ids[KIND_COUNT]; /* from the whole profile's to the piece's */
};

struct splitter {
    const struct pprof_split *split;
    const Pprof__Profile *whole; /* its ids count from 1, in order */
    struct piece piece;
    uint64_t time_unix_ns;
    size_t depth; /* what the present sample is allowed, in frames and in inlined calls at each */
};

static void piece_deinit(struct piece *piece)
{
    ARRAY_FREE(&piece->rows.bytes);
    ARRAY_FREE(&piece->samples);
    ARRAY_FREE(&piece->words);
    map_deinit(&piece->twins);
    for (size_t i = 0; i < KIND_COUNT; i++)
        map_deinit(&piece->ids[i]);
    *piece = (struct piece){0};
}

/* Finds the piece's number for a row of the whole, and says whether the row has yet to be added. */
static bool is_new(struct piece *piece, enum kind kind, uint64_t old, uint64_t *id)
{
    if ((*id = map_get(&piece->ids[kind], old)) != MAP_ABSENT)
        return false;
    *id = piece->ids[kind].count + (kind != STRINGS);
    piece->rows.failure = map_put(&piece->ids[kind], old, *id) ?: piece->rows.failure;
    return true;
}

/* -1 stands for the gap's name. */
static int64_t add_string(struct splitter *splitter, int64_t old)
{
    uint64_t id;
    if (is_new(&splitter->piece, STRINGS, old, &id)) {
        ProtobufCBinaryData text = {strlen(PPROF_SPLIT_GAP), (uint8_t *)PPROF_SPLIT_GAP};
        if (old >= 0)
            text = splitter->whole->string_table[old];
        size_t bytes = MIN(text.len, splitter->split->max_text_bytes);
        while (bytes < text.len && (text.data[bytes] & 0xc0) == 0x80) /* inside a character */
            bytes--;
        text.len = bytes;
        pprof_rows_add(&splitter->piece.rows, ONE_ROW(string_table, text));
    }
    return (int64_t)id;
}

static uint64_t add_mapping(struct splitter *splitter, uint64_t old)
{
    uint64_t id = 0;
    if (old && is_new(&splitter->piece, MAPPINGS, old, &id)) {
        Pprof__Mapping mapping = *splitter->whole->mapping[old - 1];
        mapping.id = id;
        mapping.filename = add_string(splitter, mapping.filename);
        mapping.build_id = add_string(splitter, mapping.build_id);
        pprof_rows_add(&splitter->piece.rows, ONE_ROW(mapping, &mapping));
    }
    return id;
}

/* Here and for locations, 0 stands for the gap. */
static uint64_t add_function(struct splitter *splitter, uint64_t old)
{
    Pprof__Function function = {MESSAGE(function)};
    if (is_new(&splitter->piece, FUNCTIONS, old, &function.id)) {
        const Pprof__Function *source = old ? splitter->whole->function[old - 1] : NULL;
        function.name = add_string(splitter, source ? source->name : -1);
        function.filename = add_string(splitter, source ? source->filename : 0);
        pprof_rows_add(&splitter->piece.rows, ONE_ROW(function, &function));
    }
    return function.id;
}

static uint64_t add_location(struct splitter *splitter, uint64_t old)
{
    uint64_t id;
    if (!is_new(&splitter->piece, LOCATIONS, old, &id))
        return id;
    Pprof__Line lines[LIMIT_INLINE_DEPTH], *list[LIMIT_INLINE_DEPTH];
    Pprof__Location location = {MESSAGE(location), .n_line = 1,
                                .line = (Pprof__Line *[]){&(Pprof__Line){MESSAGE(line)}}};
    if (old)
        location = *splitter->whole->location[old - 1];
    location.id = id;
    location.mapping_id = add_mapping(splitter, location.mapping_id);
    location.n_line = MIN(location.n_line, splitter->depth);
    for (size_t i = 0; i < location.n_line; i++) {
        list[i] = &lines[i];
        lines[i] = *location.line[i];
        lines[i].function_id = add_function(splitter, lines[i].function_id);
    }
    location.line = list;
    pprof_rows_add(&splitter->piece.rows, ONE_ROW(location, &location));
    return id;
}

static Pprof__ValueType add_type(struct splitter *splitter, const Pprof__ValueType *old)
{
    int64_t name = add_string(splitter, old->type);
    return (Pprof__ValueType){MESSAGE(value_type), name, add_string(splitter, old->unit)};
}

static void begin_piece(struct splitter *splitter)
{
    const Pprof__Profile *whole = splitter->whole;
    piece_deinit(&splitter->piece);
    add_string(splitter, 0);
    add_mapping(splitter, whole->n_mapping > 0); /* the executable comes first */
    for (size_t i = 0; i < whole->n_sample_type; i++) {
        Pprof__ValueType type = add_type(splitter, whole->sample_type[i]);
        pprof_rows_add(&splitter->piece.rows, ONE_ROW(sample_type, &type));
    }
    Pprof__ValueType period = add_type(splitter, whole->period_type);
    Pprof__Profile header = {MESSAGE(profile),
                             .time_nanos = (int64_t)splitter->time_unix_ns,
                             .duration_nanos = whole->duration_nanos,
                             .period_type = &period,
                             .period = whole->period,
                             .default_sample_type =
                                 add_string(splitter, whole->default_sample_type)};
    pprof_rows_add(&splitter->piece.rows, &header);
}

/* A piece has fewer than 2^21 rows, so a reference to one takes at most three bytes. */
static size_t most_bytes(const struct row *row)
{
    return 16 + 3 * row->depth + 10 * row->label_count + PPROF_MAX_VARINT_BYTES * MAX_TYPES;
}

static int end_piece(struct splitter *splitter)
{
    struct piece *piece = &splitter->piece;
    Pprof__Label labels[MAX_LABELS], *list[MAX_LABELS];
    ARRAY_EACH (row, &piece->samples) {
        uint64_t *words = piece->words.items + row->start, *pair = words + row->depth;
        for (size_t i = 0; i < row->label_count; i++, pair += 2) {
            labels[i] = (Pprof__Label){MESSAGE(label), (int64_t)pair[0], (int64_t)pair[1]};
            list[i] = &labels[i];
        }
        Pprof__Sample sample = {MESSAGE(sample),      .n_location_id = row->depth,
                                .location_id = words, .n_value = splitter->whole->n_sample_type,
                                .value = row->values, .n_label = row->label_count,
                                .label = list};
        pprof_rows_add_within(&piece->rows, ONE_ROW(sample, &sample), most_bytes(row));
    }
    int result = piece->rows.failure
                     ?: splitter->split->take(splitter->split->context, piece->rows.bytes.items,
                                              piece->rows.bytes.count, splitter->time_unix_ns);
    splitter->time_unix_ns += NS_PER_MS;
    return result;
}

/* Leaves only those that are kept. */
static void choose_labels(const struct splitter *splitter, Pprof__Sample *sample)
{
    struct pprof_label labels[MAX_LABELS];
    size_t count = 0;
    for (size_t i = 0; i < sample->n_label && count < MAX_LABELS; i++) {
        const ProtobufCBinaryData *key = &splitter->whole->string_table[sample->label[i]->key];
        const ProtobufCBinaryData *value = &splitter->whole->string_table[sample->label[i]->str];
        if (!value->len)
            continue;
        sample->label[count] = sample->label[i];
        labels[count++] =
            (struct pprof_label){(char *)key->data, (char *)value->data, key->len, value->len};
    }
    splitter->split->choose_labels(splitter->split->context, labels, count);
    sample->n_label = 0;
    for (size_t i = 0; i < count; i++)
        if (labels[i].kept)
            sample->label[sample->n_label++] = sample->label[i];
}

/* Writes the sample's words after the piece's, and adds all that they refer to. */
static struct row translate(struct splitter *splitter, const Pprof__Sample *sample)
{
    struct piece *piece = &splitter->piece;
    size_t depth = MIN(sample->n_location_id, splitter->depth);
    size_t cut = sample->n_location_id - depth, gap = (depth + 1) / 2;
    uint64_t *word = piece->words.items + piece->words.count;
    for (size_t i = 0; i < depth; i++)
        *word++ = add_location(splitter,
                               cut && i == gap ? 0 : sample->location_id[i < gap ? i : i + cut]);
    size_t label_count = splitter->depth > 1 ? sample->n_label : 0;
    for (size_t i = 0; i < label_count; i++) {
        *word++ = add_string(splitter, sample->label[i]->key);
        *word++ = add_string(splitter, sample->label[i]->str);
    }
    return (struct row){piece->words.count, depth, label_count};
}

/* -ENOSPC if it does not fit. The piece is then as before, but for `ids`. */
static int place_sample(struct splitter *splitter, const Pprof__Sample *sample)
{
    struct piece *piece = &splitter->piece;
    size_t used = piece->rows.bytes.count;
    if (ARRAY_RESERVE(&piece->words, piece->words.count + splitter->depth + 2 * MAX_LABELS) < 0)
        return -ENOMEM;
    struct row row = translate(splitter, sample);
    const uint64_t *words = piece->words.items + row.start;
    size_t count = row.depth + 2 * row.label_count;
    uint64_t key = hash_bytes(words, count * sizeof *words);
    uint32_t place;
    for (; (place = map_get(&piece->twins, key)) != MAP_ABSENT; key++) {
        const struct row *twin = &piece->samples.items[place];
        if (twin->depth == row.depth && twin->label_count == row.label_count &&
            memcmp(piece->words.items + twin->start, words, count * sizeof *words) == 0)
            break;
    }
    if (place == MAP_ABSENT) {
        size_t bytes = piece->rows.bytes.count + piece->sample_bytes + most_bytes(&row);
        if (bytes > splitter->split->max_bytes ||
            piece->samples.count == splitter->split->max_samples) {
            piece->rows.bytes.count = used;
            return -ENOSPC;
        }
        place = piece->samples.count;
        if (map_put(&piece->twins, key, place) < 0 || ARRAY_PUSH(&piece->samples, row) < 0)
            return -ENOMEM;
        piece->words.count += count;
        piece->sample_bytes += most_bytes(&row);
    }
    for (size_t i = 0; i < sample->n_value; i++)
        piece->samples.items[place].values[i] += sample->value[i];
    return 0;
}

static int add_sample(struct splitter *splitter, Pprof__Sample *sample)
{
    choose_labels(splitter, sample);
    splitter->depth = splitter->split->max_depth;
    int result;
    while ((result = place_sample(splitter, sample)) == -ENOSPC) {
        if (!splitter->piece.samples.count && !(splitter->depth /= 2))
            return -EMSGSIZE;
        if (splitter->piece.samples.count && (result = end_piece(splitter)) < 0)
            return result;
        begin_piece(splitter);
    }
    return result;
}

int pprof_split(const struct pprof_split *split, const struct profile *profile)
{
    struct pprof_rows whole = {0};
    AUTO(pprof_message_deinit) struct pprof_message message = {0};
    int result = pprof_pack(&whole, profile)
                     ?: pprof_message_init(&message, whole.bytes.items, whole.bytes.count);
    struct splitter splitter = {split, message.header, .time_unix_ns = split->time_unix_ns};
    if (result == 0)
        begin_piece(&splitter);
    Pprof__Sample *sample;
    while (result == 0 && (result = pprof_message_next(&message, &sample)) > 0)
        result = add_sample(&splitter, sample);
    result = result ?: end_piece(&splitter);
    piece_deinit(&splitter.piece);
    ARRAY_FREE(&whole.bytes);
    return result;
}
