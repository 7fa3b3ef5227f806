/* Unwinds each sample with libdw, through the callbacks that a profiler would use. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <inttypes.h>
#include <libdwfl.h>
#include <search.h>

#include "wire.h"

static struct {
    uint64_t machine, pc, depth_max;
    Dwarf_Word registers[32];
    uint64_t stack_address, stack_len;
} sample;

static char *stack;
static uint64_t frames;

struct module {
    char *path, *image;
    uint64_t image_len;
};

/* Debian's archives of 0.192 lack these wrappers, which only add a lock. A tree starts with its root. */
#define WEAK __attribute__((weak))
WEAK void eu_search_tree_init(void **root) { *root = NULL; }
WEAK void eu_search_tree_fini(void **root, void (*release)(void *)) { tdestroy(*root, release); }
WEAK void eu_tdestroy(void **root, void (*release)(void *)) { tdestroy(*root, release); }
WEAK void *eu_tsearch(const void *key, void **root, comparison_fn_t compare) { return tsearch(key, root, compare); }
WEAK void *eu_tfind(const void *key, void **root, comparison_fn_t compare) { return tfind(key, root, compare); }
WEAK void *eu_tdelete(const void *key, void **root, comparison_fn_t compare) { return tdelete(key, root, compare); }

static pid_t next_thread(Dwfl *dwfl, void *argument, void **thread)
{
    (void)argument;
    return *thread ? 0 : (*thread = dwfl, 1);
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *argument)
{
    uint64_t offset = address - sample.stack_address, len = sample.machine == EM_ARM ? 4 : 8;

    (void)dwfl, (void)argument;
    if (offset > sample.stack_len || len > sample.stack_len - offset)
        return false;
    *word = 0;
    memcpy(word, stack + offset, len);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *argument)
{
    unsigned count = sample.machine == EM_AARCH64 ? 32 : sample.machine == EM_ARM ? 16 : 17;

    (void)argument;
    /* There the last register is the pc. */
    if (sample.machine != EM_AARCH64)
        sample.registers[count - 1] = sample.pc;
    /* "Register" -2 is the bits of a return address that are its signature. Releases before 0.192 refuse it. */
    if (sample.machine == EM_AARCH64)
        dwfl_thread_state_registers(thread, -2, 1, &(Dwarf_Word){UINT64_MAX << 48});
    dwfl_thread_state_register_pc(thread, sample.pc);
    return dwfl_thread_state_registers(thread, 0, count, sample.registers);
}

static int print_frame(Dwfl_Frame *frame, void *argument)
{
    Dwarf_Addr pc;

    (void)argument;
    if (!dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;
    if (frames > 0)
        printf("%s%" PRIu64, frames > 1 ? "," : "", pc);
    return frames++ < sample.depth_max ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, char **file, Elf **elf)
{
    struct module *own = *data;

    (void)module, (void)name, (void)base, (void)file;
    if (own->image_len == 0)
        return open(own->path, O_RDONLY);
    *elf = elf_memory(own->image, own->image_len);
    return -1;
}

/* The standard search could ask a server. */
static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, const char *file,
                             const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc, (void)found;
    return -1;
}

static uint64_t take_number(char **from)
{
    uint64_t number;

    memcpy(&number, *from, sizeof number);
    *from += sizeof number;
    return number;
}

/* Starts a new session for a list of modules. */
static Dwfl *attach(char *list, uint64_t len)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_no_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {
        .next_thread = next_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    static struct module modules[1024];
    static Dwfl *dwfl;
    char *end = list + len;

    dwfl_end(dwfl);
    dwfl = dwfl_begin(&files);
    for (struct module *own = modules; list < end && own < modules + 1024; own++) {
        take_number(&list);
        uint64_t start = take_number(&list), stop = take_number(&list), path_len = take_number(&list);
        void **data;

        free(own->path);
        own->path = strndup(list, path_len);
        list += path_len;
        own->image_len = take_number(&list);
        own->image = memcpy(realloc(own->image, own->image_len + 1), list, own->image_len);
        list += own->image_len;
        dwfl_module_info(dwfl_report_module(dwfl, own->path, start, stop), &data, NULL, NULL, NULL, NULL, NULL, NULL);
        *data = own;
    }
    dwfl_report_end(dwfl, NULL, NULL);
    return dwfl_attach_state(dwfl, NULL, 1, &threads, NULL) ? dwfl : NULL;
}

int main(void)
{
    char *modules = NULL, *attached = NULL;
    uint64_t len, attached_len = 0;
    Dwfl *dwfl = NULL;

    elf_version(EV_CURRENT);
    for (;;) {
        receive(&sample, sizeof sample);
        stack = receive_into(stack, sample.stack_len);
        receive(&len, sizeof len);
        modules = receive_into(modules, len);
        if (!dwfl || len != attached_len || memcmp(modules, attached, len) != 0) {
            attached = memcpy(realloc(attached, len + 1), modules, len);
            attached_len = len;
            dwfl = attach(modules, len);
        }
        if (!dwfl) {
            printf("{\"refused\":\"%s\"}\n", dwfl_errmsg(-1));
            continue;
        }
        frames = 0;
        fputs("{\"answer\":{\"callers\":[", stdout);
        int status = dwfl_getthread_frames(dwfl, 1, print_frame, NULL);
        printf("],\"unsure\":%s}}\n", status == 0 ? "false" : "true");
    }
}
