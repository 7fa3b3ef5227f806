/* Runs libbpf's CO-RE relocation on requests from standard input, with no kernel.
 *
 * These functions are internal to libbpf, so only a static archive or the sources have them. The
 * structures that they merely pass around are opaque here, and larger than in any release. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "older_glibc.h"
#include "wire.h"

struct btf;
struct bpf_object;
struct relocation { uint32_t instruction_offset, type_id, access_offset, kind; };
struct instruction { uint8_t code, registers; int16_t offset; int32_t immediate; };
struct candidate { const struct btf *btf; uint32_t id; };
struct candidates { struct candidate *list; int len; };
struct opaque { uint64_t room[4096]; };

struct btf *btf__new(const void *data, uint32_t size);
struct btf *btf__parse_raw_split(const char *path, struct btf *base);
uint32_t btf__type_cnt(const struct btf *btf);
struct bpf_object *bpf_object__open_mem(const void *bytes, size_t len, const void *options);
struct btf *bpf_object__btf(const struct bpf_object *object);
void bpf_object__close(struct bpf_object *object);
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

enum { COUNT = 5, MOV64_IMMEDIATE = 0xb7, LOAD_WIDE = 0x18, CALL = 0x85, LEVEL_WARN = 0, TYPE_ID_LOCAL = 6 };

/* The first word of a request. */
enum { FIELD, OBJECT };

/* Followed by the program's BTF and then the target's. */
struct request {
    uint32_t type_id, access_offset;
    int32_t immediates[COUNT];
    uint32_t program_len, target_len;
};

/* One relocation of a whole object. */
struct site {
    uint32_t section, offset, index, type_id, access_offset, kind, opcode;
    int32_t displacement, low, high;
};

/* A kernel, and then its modules. */
struct target {
    struct btf **parts;
    int count;
};

/* The candidates of one name and kind. Finding them takes longer than all the rest, and objects share them. */
struct search {
    struct search *next;
    char *name;
    uint32_t kind;
    struct candidates found;
};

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

static void serve_field(void)
{
    struct request request;

    receive(&request, sizeof request);
    struct btf *program = receive_btf(request.program_len);
    struct btf *target = receive_btf(request.target_len);
    if (program && target)
        relocate(&request, program, target);
    else
        refuse("the BTF was rejected");
    btf__free(program);
    btf__free(target);
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    if (!memory)
        abort();
    return memory;
}

static void forget(struct search **searches)
{
    while (*searches) {
        struct search *first = *searches;

        *searches = first->next;
        free(first->name);
        free(first->found.list);
        free(first);
    }
}

/* As bpf_core_find_cands does, it looks in the modules only if the kernel has no candidate. */
static int find_candidates(struct candidate local, struct target target, struct search **searches,
                           struct candidates *copy)
{
    const uint32_t *type = btf__type_by_id(local.btf, local.id);
    const char *name = type ? btf__name_by_offset(local.btf, type[0]) : NULL;
    struct search *search = *searches;
    int error = 0;

    if (!name || !name[0])
        return -EINVAL;
    uint32_t kind = type[1] >> 24 & 0x7f;
    while (search && (search->kind != kind || strcmp(search->name, name) != 0))
        search = search->next;
    if (!search) {
        size_t len = bpf_core_essential_name_len(name);

        search = allocate(1, sizeof *search);
        *search = (struct search){*searches, strcpy(allocate(strlen(name), 1), name), kind, {0}};
        *searches = search;
        error = bpf_core_add_cands(&local, len, target.parts[0], "vmlinux", 1, &search->found);
        int is_in_kernel = search->found.len > 0;
        for (int part = 1; part < target.count && !is_in_kernel && !error; part++)
            error = bpf_core_add_cands(&local, len, target.parts[part], "module", btf__type_cnt(target.parts[0]),
                                       &search->found);
    }
    *copy = (struct candidates){allocate(search->found.len, sizeof *copy->list), search->found.len};
    for (int index = 0; index < copy->len; index++)
        copy->list[index] = search->found.list[index];
    return error;
}

static void print_instruction(const struct instruction instruction[2])
{
    long long constant = instruction[0].immediate;

    if (instruction[0].code == LOAD_WIDE)
        constant = (long long)((uint64_t)instruction[1].immediate << 32 | (uint32_t)instruction[0].immediate);
    if (instruction[0].code == CALL)
        printf("null");
    else
        printf("{\"opcode\":%d,\"offset\":%d,\"constant\":%lld}", instruction[0].code, instruction[0].offset, constant);
}

/* The loop of bpf_object__relocate_core, which cannot be called without loading the object. */
static void relocate_object(const struct btf *program, const struct site *sites, int count, struct target target,
                            struct search **searches)
{
    static struct opaque scratch, result;
    uint32_t types = btf__type_cnt(program);
    struct candidates *candidates = allocate(types, sizeof *candidates);
    struct instruction (*patched)[2] = allocate(count, sizeof *patched);
    int error = 0;

    for (int index = 0; index < count && !error; index++) {
        const struct site *site = &sites[index];
        struct relocation relocation = {site->offset, site->type_id, site->access_offset, site->kind};
        struct candidates *own = &candidates[site->type_id < types ? site->type_id : 0];

        /* Poisoning a load warns too, and is no reason for a later failure. */
        warning[0] = 0;
        patched[index][0] = (struct instruction){site->opcode, 0, site->displacement, site->low};
        patched[index][1].immediate = site->high;
        if (site->kind != TYPE_ID_LOCAL && !own->list)
            error = find_candidates((struct candidate){program, site->type_id}, target, searches, own);
        if (!error)
            error = bpf_core_calc_relo_insn("program", &relocation, index, program, own, &scratch, &result);
        if (!error)
            error = bpf_core_patch_insn("program", patched[index], site->index, &relocation, index, &result);
    }
    if (error) {
        refuse(strerror(-error));
    } else {
        printf("{\"answer\":[");
        for (int index = 0; index < count; index++) {
            printf("%s", index ? "," : "");
            print_instruction(patched[index]);
        }
        printf("]}\n");
    }
    for (uint32_t id = 0; id < types; id++)
        free(candidates[id].list);
    free(candidates);
    free(patched);
}

struct blob {
    char *bytes;
    uint32_t len;
};

static struct blob receive_blob(void)
{
    struct blob blob;

    receive(&blob.len, sizeof blob.len);
    blob.bytes = receive_into(NULL, blob.len);
    return blob;
}

/* libbpf copies what it is given, so a mapping saves it one of two copies of some megabytes. */
static struct btf *read_kernel(const char *path)
{
    int file = open(path, O_RDONLY);
    off_t len = lseek(file, 0, SEEK_END);
    void *bytes = mmap(NULL, len, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);

    if (bytes == MAP_FAILED)
        abort();
    struct btf *btf = btf__new(bytes, len);
    munmap(bytes, len);
    close(file);
    return btf;
}

/* Its count is 0 if libbpf rejects one of the files. */
static struct target read_target(struct blob paths)
{
    struct target target = {allocate(paths.len, sizeof *target.parts), 0};

    for (char *path = paths.bytes; path < paths.bytes + paths.len; path += strlen(path) + 1) {
        target.parts[target.count] = target.count ? btf__parse_raw_split(path, target.parts[0]) : read_kernel(path);
        if (!target.parts[target.count++])
            return (struct target){target.parts, 0};
    }
    return target;
}

/* An object, a kernel's BTF or else the files that hold it, the relocations, and their functions' names.
 * All the requests to one process that name files name the same ones. */
static void serve_object(void)
{
    static struct target from_files;
    static struct search *in_files;
    struct blob elf = receive_blob(), btf = receive_blob(), paths = receive_blob(), sites = receive_blob();
    struct blob names = receive_blob();
    struct btf *given = btf.len ? btf__new(btf.bytes, btf.len) : NULL;
    struct search *in_given = NULL;

    if (paths.len && !from_files.count)
        from_files = read_target(paths);
    struct target target = paths.len ? from_files : (struct target){&given, given != NULL};
    struct bpf_object *object = target.count ? bpf_object__open_mem(elf.bytes, elf.len, NULL) : NULL;
    if (!target.count)
        refuse("the kernel's BTF was rejected");
    else if (!object || !bpf_object__btf(object))
        refuse("the object was rejected");
    else
        relocate_object(bpf_object__btf(object), (const struct site *)sites.bytes, sites.len / sizeof(struct site),
                        target, paths.len ? &in_files : &in_given);
    bpf_object__close(object);
    forget(&in_given);
    btf__free(given);
    free(elf.bytes);
    free(btf.bytes);
    free(paths.bytes);
    free(sites.bytes);
    free(names.bytes);
}

int main(void)
{
    static char replies[1 << 16];

    setvbuf(stdout, replies, _IOFBF, sizeof replies);
    libbpf_set_print(keep_first_warning);
    for (;;) {
        uint32_t kind;

        receive(&kind, sizeof kind);
        warning[0] = 0;
        if (kind == FIELD)
            serve_field();
        else
            serve_object();
    }
}
