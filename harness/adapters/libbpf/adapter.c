/* Runs libbpf's CO-RE relocation on requests from standard input, with no kernel.
 *
 * These functions are internal to libbpf, so only a static archive or the sources have them. The
 * structures that they merely pass around are opaque here, and larger than in any release. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wire.h"

struct btf;
struct relocation { uint32_t instruction_offset, type_id, access_offset, kind; };
struct instruction { uint8_t code, registers; int16_t offset; int32_t immediate; };
struct candidate { const struct btf *btf; uint32_t id; };
struct candidates { struct candidate *list; int len; };
struct opaque { uint64_t room[4096]; };

struct btf *btf__new(const void *data, uint32_t size);
void btf__free(struct btf *btf);
const uint32_t *btf__type_by_id(const struct btf *btf, uint32_t id);
const char *btf__name_by_offset(const struct btf *btf, uint32_t offset);
void *libbpf_set_print(int (*print)(int level, const char *format, va_list arguments));
size_t bpf_core_essential_name_len(const char *name);
int bpf_core_add_cands(struct candidate *local, size_t name_len, const struct btf *target,
                       const char *target_name, int first_id, struct candidates *found);
int bpf_core_calc_relo_insn(const char *program, const struct relocation *relocation, int index,
                            const struct btf *local, struct candidates *candidates,
                            struct opaque *scratch, struct opaque *result);
int bpf_core_patch_insn(const char *program, struct instruction *instruction, int position,
                        const struct relocation *relocation, int index, const struct opaque *result);

enum { COUNT = 5, MOV64_IMMEDIATE = 0xb7, LEVEL_WARN = 0 };

/* Followed by the program's BTF and then the target's. */
struct request {
    uint32_t type_id, access_offset;
    int32_t immediates[COUNT];
    uint32_t program_len, target_len;
};

/* An archive that was built against glibc 2.38 or later calls these, which older ones lack. */
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 38
long __isoc23_strtol(const char *text, char **end, int base) { return strtol(text, end, base); }
long long __isoc23_strtoll(const char *text, char **end, int base) { return strtoll(text, end, base); }
unsigned long long __isoc23_strtoull(const char *text, char **end, int base) { return strtoull(text, end, base); }

#define SCAN(name, source_type, scan)                     \
    int name(source_type source, const char *format, ...) \
    {                                                     \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        int count = scan(source, format, arguments);      \
        va_end(arguments);                                \
        return count;                                     \
    }
SCAN(__isoc23_sscanf, const char *, vsscanf)
SCAN(__isoc23_fscanf, FILE *, vfscanf)
#endif

static char warning[200];

static int keep_first_warning(int level, const char *format, va_list arguments)
{
    if (level == LEVEL_WARN && !warning[0])
        vsnprintf(warning, sizeof warning, format, arguments);
    return 0;
}

static void refuse(const char *otherwise)
{
    warning[strcspn(warning, "\n")] = 0;
    for (char *at = warning; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            *at = '?';
    printf("{\"refused\":\"%s\"}\n", warning[0] ? warning : otherwise);
}

static void relocate(const struct request *request, const struct btf *program, const struct btf *target)
{
    /* Byte offset, byte size, left shift, right shift and signedness. */
    static const uint32_t kinds[COUNT] = {0, 1, 4, 5, 3};
    static struct opaque scratch, result;
    struct candidate local = {program, request->type_id};
    struct candidates candidates = {0};
    const char *name = btf__name_by_offset(program, *btf__type_by_id(program, local.id));
    int values[COUNT];
    int error = bpf_core_add_cands(&local, bpf_core_essential_name_len(name), target, "target", 1, &candidates);
    int poisoned = 0;

    for (int index = 0; index < COUNT && !error && !poisoned; index++) {
        struct relocation relocation = {0, local.id, request->access_offset, kinds[index]};
        struct instruction instruction = {MOV64_IMMEDIATE, 0, 0, request->immediates[index]};

        error = bpf_core_calc_relo_insn("read", &relocation, index, program, &candidates, &scratch, &result);
        if (!error)
            error = bpf_core_patch_insn("read", &instruction, 0, &relocation, index, &result);
        poisoned = instruction.code != MOV64_IMMEDIATE;
        values[index] = instruction.immediate;
    }
    free(candidates.list);
    if (error || poisoned)
        refuse(error ? strerror(-error) : "the instruction was poisoned");
    else
        printf("{\"answer\":{\"byte_offset\":%d,\"byte_size\":%d,\"left_shift\":%d,\"right_shift\":%d,\"signed\":%s}}\n",
               values[0], values[1], values[2], values[3], values[4] ? "true" : "false");
}

static struct btf *receive_btf(uint32_t len)
{
    void *bytes = malloc(len);

    if (!bytes)
        abort();
    receive(bytes, len);
    struct btf *btf = btf__new(bytes, len);
    free(bytes);
    return btf;
}

int main(void)
{
    static char replies[1 << 16];

    setvbuf(stdout, replies, _IOFBF, sizeof replies);
    libbpf_set_print(keep_first_warning);
    for (;;) {
        struct request request;

        receive(&request, sizeof request);
        warning[0] = 0;
        struct btf *program = receive_btf(request.program_len);
        struct btf *target = receive_btf(request.target_len);
        if (program && target)
            relocate(&request, program, target);
        else
            refuse("the BTF was rejected");
        btf__free(program);
        btf__free(target);
    }
}
