#include "common/symbols/gaps.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/symbols/flow.h"
#include "common/symbols/go_table.h"
#include "common/symbols/holes.h"
#include "common/symbols/known_code.h"
#include "common/symbols/plt.h"
#include ARCH_HEADER(common/symbols/machine)

#define MAX_ENTRY_BYTES 256
#define MIN_BUILTINS_BYTES (512 << 10)
#define MAX_CONSTRUCTORS 4
/* Looking into every small gap means reading all the code, which only a C library is worth. */
#define SMALL_CODE_BYTES (4 << 20)
#define PADDING_BYTES 16
#define MIN_FRAMED_BYTES (1 << 20)

static const struct unwind_row ROOT = {.kind = ROW_ROOT}, SIGNAL = {.kind = ROW_SIGNAL};

/* Goes through the stretches of code that have no call frame information. */
struct gap_walk {
    const struct cfi *cfi;
    size_t next;
    uint64_t start, end;
};

static bool next_gap(struct gap_walk *gap)
{
    const struct cfi *cfi = gap->cfi;
    const struct elf_file *file = cfi->file;
    if (gap->next > cfi->functions.count)
        return false;
    uint64_t start = 0, end = cfi_code_bytes(file);
    if (gap->next)
        start =
            cfi->functions.items[gap->next - 1].start + cfi->functions.items[gap->next - 1].bytes;
    if (gap->next < cfi->functions.count)
        end = cfi->functions.items[gap->next].start;
    gap->start = file->code_start + start;
    gap->end = file->code_start + end;
    gap->next++;
    return true;
}

/* Most gaps are a few bytes of padding, in which memmem would spend its time on setting up. */
static const uint8_t *find_code(const uint8_t *next, const uint8_t *end,
                                const struct known_code *known)
{
    for (; next && (next = memchr(next, known->code[0], end - next)); next++)
        if ((size_t)(end - next) >= known->bytes && memcmp(next, known->code, known->bytes) == 0)
            return next;
    return NULL;
}

static void match_patterns(struct code_reader *code, uint64_t start, uint64_t end, span_list *rows)
{
    for (uint64_t address = start; address < end;) {
        struct cursor window = code_at(code, address, MIN(end - address, sizeof code->bytes));
        size_t bytes = MIN(window.left, end - address);
        for (const struct known_code *pattern = KNOWN_CODE; pattern->bytes; pattern++) {
            const uint8_t *found = window.next, *last = window.next + bytes;
            for (; (found = find_code(found, last, pattern)); found++) {
                uint64_t at = address + (found - window.next);
                bool in_glibc_clone = at == start; /* its unwind data ends just before */
                if (!pattern->beyond || in_glibc_clone)
                    span_add(rows, at + pattern->from, at + pattern->bytes + pattern->beyond,
                             pattern->row);
            }
        }
        if (bytes < sizeof code->bytes)
            return;
        address += bytes - KNOWN_CODE_MAX_BYTES;
    }
}

static bool is_at(struct code_reader *code, uint64_t address, const struct known_code *known)
{
    struct cursor bytes = code_at(code, address, known->bytes);
    return bytes.left >= known->bytes && memcmp(bytes.next, known->code, known->bytes) == 0;
}

static void add_known_code(struct code_reader *code, const struct cfi *cfi, span_list *rows)
{
    bool small = cfi->file->code_end - cfi->file->code_start <= SMALL_CODE_BYTES;
    for (struct gap_walk gap = {cfi}; next_gap(&gap);)
        if (gap.end - gap.start >= (small ? 7 : PADDING_BYTES))
            match_patterns(code, gap.start, gap.end, rows);
    ARRAY_EACH (function, &cfi->functions) {
        uint64_t start = cfi_function_start(cfi, function);
        if (cfi_is_signal_frame(cfi, function) && is_at(code, start, KNOWN_CODE))
            span_add(rows, start - 1, start, SIGNAL);
    }
}

static bool holds_v8(const struct elf_symbols *symbols)
{
    AUTO(blob_free) struct blob names = elf_file_load(symbols->file, symbols->strings);
    return names.data && memmem(names.data, names.bytes, CODE("\0_ZN2v88internal"));
}

/* V8's built-in functions are generated at build time, as one block without unwind data. Like all
 * that it generates, they keep frame pointers. */
static void add_v8_builtins(const struct cfi *cfi, const struct elf_dynamic *dynamic,
                            span_list *rows)
{
    struct gap_walk largest = {0};
    for (struct gap_walk gap = {cfi}; next_gap(&gap);)
        if (gap.end - gap.start > largest.end - largest.start)
            largest = gap;
    if (largest.end - largest.start >= MIN_BUILTINS_BYTES && holds_v8(&dynamic->symbols))
        span_add(rows, largest.start, largest.end, (struct unwind_row){.kind = ROW_FRAME_POINTER});
}

static bool is_loader(const char *soname)
{
    return soname && strncmp(soname, "ld-linux", 8) == 0;
}

/* The entry point is a root up to its first call; glibc's loader goes on until it jumps to the
 * program. Returns the function that it goes on to, or 0. */
static uint64_t add_entry(struct code_reader *code, const struct cfi *cfi, bool loader,
                          span_list *rows, span_list *functions)
{
    uint64_t entry = cfi->file->header.e_entry, end = entry;
    struct instruction step = {0};
    while (end - entry < MAX_ENTRY_BYTES && !cfi_find(cfi, end) &&
           instruction_decode(code, end, &step)) {
        end += step.bytes;
        if (step.control != CONTROL_NEXT && !(loader && step.control == CONTROL_CALL))
            break;
    }
    span_add(rows, entry, end, ROOT);
    span_add(functions, entry, end, ROOT);
    return step.control == CONTROL_BRANCH ? 0 : step.target;
}

/* The compiler's own constructor and destructor are first in their arrays, but for those with a
 * priority. Some linkers leave the pointers to their relocations. */
static void trace_array(struct flow *flow, const struct elf_dynamic *dynamic, const char *name)
{
    const struct elf_file *file = flow->code.file;
    const Elf64_Shdr *section = elf_file_section(file, name);
    uint64_t pointers[MAX_CONSTRUCTORS] = {0};
    size_t count = section ? MIN(section->sh_size, sizeof pointers) / sizeof *pointers : 0;
    if (!count || !elf_file_read(file, section->sh_offset, pointers, count * sizeof *pointers))
        return;
    struct elf_records records = {file, dynamic->relocations, sizeof(Elf64_Rela)};
    for (const Elf64_Rela *found; !pointers[count - 1] && (found = elf_records_next(&records));) {
        uint64_t index = (found->r_offset - section->sh_addr) / sizeof *pointers;
        if (index < count && ELF64_R_TYPE(found->r_info) == MACHINE_RELATIVE)
            pointers[index] = found->r_addend;
    }
    for (size_t i = 0; i < count; i++)
        if (pointers[i])
            flow_trace(flow, pointers[i]);
}

static void trace_startup_stubs(struct flow *flow, const struct elf_dynamic *dynamic)
{
    static const char *const sections[] = {".init", ".fini"};
    for (size_t i = 0; i < LENGTH(sections); i++) {
        const Elf64_Shdr *section = elf_file_section(flow->code.file, sections[i]);
        if (section)
            flow_trace(flow, section->sh_addr);
    }
    trace_array(flow, dynamic, ".init_array");
    trace_array(flow, dynamic, ".fini_array");
}

/* A local symbol may be the cold part of a function, which is entered with a frame. */
static void declare_functions(struct flow *flow, struct elf_symbols table)
{
    struct elf_records records = {table.file, table.entries, sizeof(Elf64_Sym)};
    for (const Elf64_Sym *symbol; (symbol = elf_records_next(&records));)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
            ELF64_ST_BIND(symbol->st_info) != STB_LOCAL)
            flow_declare(flow, symbol->st_value);
}

/* What is left is assembly, as in codecs, or was compiled without unwind tables, as Chromium is.
 * Following the control flow is exact, but too slow for a large program. */
static void fill_holes(struct flow *flow, bool framed)
{
    span_list holes = {0};
    holes_find(flow->cfi, flow->settled, &holes);
    flow->handwritten = true;
    ARRAY_EACH (hole, &holes) {
        if (framed) {
            span_add(flow->rows, hole->start, hole->end, hole->row);
            span_add(flow->functions, hole->start, hole->end, hole->row);
        } else {
            flow_sweep(flow, hole->start, hole->end);
        }
    }
    ARRAY_FREE(&holes);
}

/* Looks for known code, unless the file is large and keeps frame pointers. Returns whether so. */
static bool survey(struct flow *flow, const struct elf_dynamic *dynamic, span_list *rows)
{
    const struct elf_file *file = flow->code.file;
    span_list holes = {0};
    span_sort(rows);
    holes_find(flow->cfi, rows, &holes);
    bool framed =
        holes_bytes(&holes) >= MIN_FRAMED_BYTES && holes_keep_frame_pointers(&flow->code, &holes);
    bool may_hold_runtime = file->code_end - file->code_start <= SMALL_CODE_BYTES ||
                            !dynamic->needed.count || go_table_is_expected(file);
    if (may_hold_runtime)
        add_known_code(&flow->code, flow->cfi, rows);
    ARRAY_EACH (hole, &holes)
        if (!may_hold_runtime && !framed)
            match_patterns(&flow->code, hole->start, hole->end, rows);
    ARRAY_FREE(&holes);
    return framed;
}

static void settle(span_list *rows, span_list *traced)
{
    ARRAY_EACH (span, traced)
        span_add(rows, span->start, span->end, span->row);
    ARRAY_FREE(traced);
    span_sort(rows);
}

void gaps_fill(struct cfi *cfi, const struct elf_dynamic *dynamic, span_list *rows,
               span_list *functions)
{
    const struct elf_file *file = cfi->file;
    if (file->header.e_machine != MACHINE_NUMBER)
        return;
    span_list traced = {0};
    struct flow flow = {{file}, cfi, rows, &traced, functions};
    bool musl = is_at(&flow.code, file->header.e_entry, &MUSL_ENTRY);
    bool loader = is_loader(dynamic->soname), has_loader = elf_file_segment(file, PT_INTERP);
    /* A library's entry point means nothing. */
    bool has_entry = file->header.e_type == ET_EXEC || has_loader || loader || musl;
    known_code_correct(cfi, has_entry ? file->header.e_entry : 0, dynamic->soname);
    const Elf64_Shdr *plt = elf_file_section(file, ".plt");
    if (!plt || !cfi_find(cfi, plt->sh_addr))
        plt_add_rows(file, rows);
    bool framed = survey(&flow, dynamic, rows) && !musl;
    if (!framed)
        add_v8_builtins(cfi, dynamic, rows);
    uint64_t first_call = has_entry ? add_entry(&flow.code, cfi, loader, rows, functions) : 0;
    span_sort(rows);

    /* musl is built without unwind data: its libc.so, and what it puts in a static program. */
    bool holds_libc = !has_loader;
    if (musl && holds_libc) {
        declare_functions(&flow, dynamic->symbols);
        declare_functions(&flow, elf_symbols_of_section(file, SHT_SYMTAB));
    }
    if (musl)
        flow_trace(&flow, first_call);
    trace_startup_stubs(&flow, dynamic);
    /* Twice, for functions whose address is taken only by later code. */
    for (int pass = 0; musl && holds_libc && pass < 2; pass++)
        for (struct gap_walk gap = {cfi}; next_gap(&gap);)
            flow_sweep(&flow, gap.start, gap.end);
    settle(rows, &traced);
    if (!musl)
        fill_holes(&flow, framed);
    settle(rows, &traced);
    flow_deinit(&flow);
}
