#include "common/symbols/name_cache.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "common/symbols/demangle.h"

static void push_entry(struct name_cache *cache, struct name_entry entry)
{
    size_t index = cache->entries.count;
    bool first = !index || cache->entries.items[index - 1].address != entry.address;
    if (cache->strings.failure || ARRAY_PUSH(&cache->entries, entry) < 0 ||
        (first && map_put(&cache->by_address, entry.address, index) < 0))
        cache->failure = -ENOMEM;
}

static uint32_t short_name(struct name_cache *cache, uint32_t symbol, bool from_source)
{
    uint64_t key = map_key(from_source, symbol);
    uint32_t name = map_get(&cache->short_names, key);
    if (name != MAP_ABSENT)
        return name;
    AUTO_FREE char *text = (from_source ? demangle_short_source : demangle_short)(
        string_pool_text(&cache->strings, symbol));
    name = text && *text ? string_pool_intern(&cache->strings, text) : symbol;
    if (!text || map_put(&cache->short_names, key, name) < 0)
        cache->failure = -ENOMEM;
    return name;
}

void name_cache_add(struct name_cache *cache, struct name_answer answer)
{
    uint32_t symbol = string_pool_intern(&cache->strings, answer.symbol ?: "");
    uint32_t name = answer.name ? string_pool_intern(&cache->strings, answer.name)
                                : short_name(cache, symbol, answer.from_source);
    push_entry(cache, (struct name_entry){answer.address, answer.start ?: answer.address, name,
                                          name == symbol ? 0 : symbol,
                                          string_pool_intern(&cache->strings, answer.file ?: ""),
                                          answer.line});
}

static void push_note(struct name_cache *cache, uint32_t note)
{
    ARRAY_EACH (old, &cache->notes)
        if (*old == note)
            return;
    if (ARRAY_PUSH(&cache->notes, note) < 0)
        cache->failure = -ENOMEM;
}

void name_cache_add_note(struct name_cache *cache, const char *format, ...)
{
    struct error note;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.message, sizeof note.message, format, arguments);
    va_end(arguments);
    push_note(cache, string_pool_intern(&cache->strings, note.message));
}

const struct name_entry *name_cache_find(const struct name_cache *cache, uint64_t address,
                                         size_t *count)
{
    size_t first = map_get(&cache->by_address, address), end = first;
    while (end < cache->entries.count && cache->entries.items[end].address == address)
        end++;
    *count = end - first;
    return *count ? &cache->entries.items[first] : NULL;
}

/* Packed: the counts of strings and notes, the strings, the notes, and then the entries. */
char *name_cache_pack(const struct name_cache *cache, size_t *bytes)
{
    AUTO_FREE char *packed = NULL;
    FILE *stream = open_memstream(&packed, bytes);
    if (!stream)
        return NULL;
    uint32_t counts[] = {string_pool_count(&cache->strings), cache->notes.count};
    bool whole = fwrite(counts, sizeof counts, 1, stream) == 1;
    for (uint32_t id = 0; id < counts[0]; id++) {
        const char *text = string_pool_text(&cache->strings, id);
        whole &= fwrite(text, strlen(text) + 1, 1, stream) == 1;
    }
    ARRAY_EACH (note, &cache->notes)
        whole &= fwrite(note, sizeof *note, 1, stream) == 1;
    ARRAY_EACH (entry, &cache->entries)
        whole &= fwrite(entry, sizeof *entry, 1, stream) == 1;
    return fclose(stream) == 0 && whole && !cache->failure ? TAKE(packed) : NULL;
}

int name_cache_merge(struct name_cache *cache, struct cursor packed)
{
    uint32_t string_count = cursor_u32(&packed), note_count = cursor_u32(&packed);
    if (!string_count || string_count > packed.left || note_count > UINT8_MAX)
        return -EBADMSG;
    AUTO_FREE uint32_t *ids = malloc(string_count * sizeof *ids);
    if (!ids)
        return -ENOMEM;
    for (uint32_t i = 0; i < string_count; i++)
        ids[i] = string_pool_intern(&cache->strings, cursor_string(&packed) ?: "");
    for (uint32_t i = 0; i < note_count; i++)
        push_note(cache, ids[cursor_u32(&packed) % string_count]);
    size_t known = cache->entries.count;
    while (packed.left) {
        struct name_entry entry;
        const void *stored = cursor_take(&packed, sizeof entry);
        if (!stored)
            break;
        memcpy(&entry, stored, sizeof entry);
        entry.name = ids[entry.name % string_count];
        entry.system_name = ids[entry.system_name % string_count];
        entry.file = ids[entry.file % string_count];
        if (map_get(&cache->by_address, entry.address) >= known)
            push_entry(cache, entry);
    }
    return cache->failure ?: packed.failed ? -EBADMSG : 0;
}

void name_cache_deinit(struct name_cache *cache)
{
    string_pool_deinit(&cache->strings);
    ARRAY_FREE(&cache->entries);
    ARRAY_FREE(&cache->notes);
    map_deinit(&cache->by_address);
    map_deinit(&cache->short_names);
    *cache = (struct name_cache){0};
}
