#include "common/symbols/gaps.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/symbols/flow.h"
#include "common/symbols/plt.h"

#define MAX_ENTRY_BYTES 256
#define MIN_BUILTINS_BYTES (512 << 10)
#define MAX_CONSTRUCTORS 4
#define MAX_PATTERN_BYTES 16
/* Looking into every small gap means reading all the code, which only a C library is worth. */
#define SMALL_CODE_BYTES (4 << 20)
#define PADDING_BYTES 16

#define CODE(text) text, sizeof(text) - 1

static const struct unwind_row ROOT = {.kind = ROW_ROOT}, SIGNAL = {.kind = ROW_SIGNAL};

/* Code that is known by its bytes. Its row holds from `from`, counted from its first byte, to its
 * end and `beyond` more. */
static const struct pattern {
    const char *code;
    size_t bytes;
    int from, beyond;
    struct unwind_row row;
} PATTERNS[] = {
    /* mov $SYS_rt_sigreturn, %rax or %eax; syscall. The walker looks one byte before it. */
    {CODE("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), -1, 0, {.kind = ROW_SIGNAL}},
    {CODE("\xb8\x0f\0\0\0\x0f\x05"), -1, 0, {.kind = ROW_SIGNAL}},
    /* musl's clone: syscall; test %eax, %eax; jnz parent; xor %ebp, %ebp */
    {CODE("\x0f\x05\x85\xc0\x75\x0f\x31\xed"), 2, 0, {.kind = ROW_COMPLEX, .cfa_offset = 8}},
    /* glibc's clone and clone3: syscall; test %rax, %rax; jl error; jz child; ret */
    {CODE("\x0f\x05\x48\x85\xc0\x7c"), 0, 4, {.kind = ROW_COMPLEX, .cfa_offset = 8}},
};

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
    uint64_t start = 0, end = MIN(file->code_end - file->code_start, CFI_MAX_CODE_BYTES);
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

static void match_patterns(struct code_reader *code, uint64_t start, uint64_t end, span_list *rows)
{
    for (uint64_t address = start; address < end;) {
        struct cursor window = code_at(code, address, MIN(end - address, sizeof code->bytes));
        size_t bytes = MIN(window.left, end - address);
        for (const struct pattern *pattern = PATTERNS; pattern < PATTERNS + LENGTH(PATTERNS);
             pattern++) {
            const uint8_t *found = window.next, *last = window.next + bytes;
            for (; (found = memmem(found, last - found, pattern->code, pattern->bytes)); found++) {
                uint64_t at = address + (found - window.next);
                bool in_glibc_clone = at == start; /* its unwind data ends just before */
                if (!pattern->beyond || in_glibc_clone)
                    span_add(rows, at + pattern->from, at + pattern->bytes + pattern->beyond,
                             pattern->row);
            }
        }
        if (bytes < sizeof code->bytes)
            return;
        address += bytes - MAX_PATTERN_BYTES;
    }
}

static void add_known_code(struct code_reader *code, const struct cfi *cfi, span_list *rows)
{
    bool small = cfi->file->code_end - cfi->file->code_start <= SMALL_CODE_BYTES;
    for (struct gap_walk gap = {cfi}; next_gap(&gap);)
        if (gap.end - gap.start >= (small ? 7 : PADDING_BYTES))
            match_patterns(code, gap.start, gap.end, rows);
    ARRAY_EACH (function, &cfi->functions) {
        uint64_t start = cfi_function_start(cfi, function);
        if (cfi_is_signal_frame(cfi, function)) {
            struct cursor bytes = code_at(code, start, PATTERNS[0].bytes);
            if (bytes.left >= PATTERNS[0].bytes &&
                memcmp(bytes.next, PATTERNS[0].code, PATTERNS[0].bytes) == 0)
                span_add(rows, start - 1, start, SIGNAL);
        }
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

static bool starts_like_musl(struct code_reader *code)
{
    /* xor %rbp, %rbp; mov %rsp, %rdi; lea _DYNAMIC(%rip), %rsi */
    static const char start[] = "\x48\x31\xed\x48\x89\xe7\x48\x8d\x35";
    struct cursor bytes = code_at(code, code->file->header.e_entry, sizeof start);
    return bytes.left >= sizeof start && memcmp(bytes.next, start, sizeof start - 1) == 0;
}

/* The entry point is a root up to its first call; glibc's loader goes on until it jumps to the
 * program. A library's entry point means nothing. Returns the function that it calls, or 0. */
static uint64_t add_entry(struct code_reader *code, const struct cfi *cfi, const char *soname,
                          span_list *rows, span_list *functions)
{
    const struct elf_file *file = cfi->file;
    bool loader = soname && strncmp(soname, "ld-linux", 8) == 0;
    if (file->header.e_type != ET_EXEC && !elf_file_segment(file, PT_INTERP) && !loader &&
        !starts_like_musl(code))
        return 0;
    uint64_t entry = file->header.e_entry, end = entry;
    struct instruction step = {0};
    while (end - entry < MAX_ENTRY_BYTES && !cfi_find(cfi, end) &&
           instruction_decode(code, end, &step)) {
        end += step.bytes;
        if (step.control != CONTROL_NEXT && !(loader && step.control == CONTROL_CALL))
            break;
    }
    span_add(rows, entry, end, ROOT);
    span_add(functions, entry, end, ROOT);
    return step.control == CONTROL_CALL ? step.target : 0;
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
        if (index < count && ELF64_R_TYPE(found->r_info) == R_X86_64_RELATIVE)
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

void gaps_fill(const struct cfi *cfi, const struct elf_dynamic *dynamic, span_list *rows,
               span_list *functions)
{
    const struct elf_file *file = cfi->file;
    if (file->header.e_machine != EM_X86_64)
        return;
    span_list traced = {0};
    struct flow flow = {{file}, cfi, rows, &traced, functions};
    const Elf64_Shdr *plt = elf_file_section(file, ".plt");
    if (!plt || !cfi_find(cfi, plt->sh_addr))
        plt_add_rows(file, rows);
    add_known_code(&flow.code, cfi, rows);
    add_v8_builtins(cfi, dynamic, rows);
    uint64_t first_call = add_entry(&flow.code, cfi, dynamic->soname, rows, functions);
    span_sort(rows);

    /* musl is built without unwind data: its libc.so, and what it puts in a static program. */
    bool musl = starts_like_musl(&flow.code), holds_libc = !elf_file_segment(file, PT_INTERP);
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

    ARRAY_EACH (span, &traced)
        span_add(rows, span->start, span->end, span->row);
    ARRAY_FREE(&traced);
    flow_deinit(&flow);
}
