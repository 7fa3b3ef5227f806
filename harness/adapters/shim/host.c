/* The process in which a walker's shim runs, on the emulator. The harness maps a sample's stack and
 * modules into it, gives its thread the sample's registers, and sends it a signal.
 *
 * It is compiled for each CPU without a C library's headers. With -DSTAND_IN, this file is the
 * library that it is linked against. */
#include <stddef.h>
#include <stdint.h>

#ifdef STAND_IN
void dlerror(void) {}
void dlopen(void) {}
void dlsym(void) {}
void dprintf(void) {}
void getenv(void) {}
void sigaction(void) {}
void sigaltstack(void) {}
void syscall(void) {}
#else

#if defined(__x86_64__)
#define SYS_exit_group 231
#elif defined(__aarch64__)
#define SYS_exit_group 94
#else
#define SYS_exit_group 248
#endif
#define SIGPROF 27
#define SA_SIGINFO 4
#define SA_ONSTACK 0x08000000
#define RTLD_NOW 2
#define RTLD_NEXT ((void *)-1)

/* As `host.rs` has them. */
#define MODULES_MAX 256
#define FRAMES_MAX 160

struct module {
    uint64_t bias, start, end, headers, header_count, eh_frame_hdr, exidx, exidx_count;
    char name[256];
};

static struct {
    int64_t result;
    uint64_t module_count;
    union {
        void *frames[FRAMES_MAX];
        uint64_t room[FRAMES_MAX];
    };
    struct module modules[MODULES_MAX];
} mailbox;

struct sigaction {
    void (*handler)(int, void *, void *);
    char mask[128];
    int flags;
    void *restorer;
};

struct stack {
    void *start;
    int flags;
    size_t size;
};

struct dl_phdr_info {
    uintptr_t bias;
    const char *name;
    uintptr_t headers;
    uint16_t header_count;
    uint64_t adds, subs;
    size_t tls_id;
    void *tls_data;
};

struct dl_find_object {
    uint64_t flags;
    uintptr_t start, end, link_map, table;
#ifdef __arm__
    int table_count;
#endif
};

typedef int visitor(struct dl_phdr_info *, size_t, void *);

char *dlerror(void);
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
int dprintf(int, const char *, ...);
char *getenv(const char *);
int sigaction(int, const struct sigaction *, struct sigaction *);
int sigaltstack(const struct stack *, struct stack *);
long syscall(long, ...);

static int (*backtrace)(void *, void **, int);
static int (*real_iterate)(visitor *, void *);
static int (*real_find)(void *, struct dl_find_object *);
static uintptr_t (*real_find_exidx)(void *, int *);
static char signal_stack[1 << 20];

/* The loader knows nothing of the sample's modules, so its three ways to find a table are wrapped. */

static struct module *module_at(void *address)
{
    for (struct module *module = mailbox.modules; module < mailbox.modules + mailbox.module_count; module++) {
        if ((uintptr_t)address >= module->start && (uintptr_t)address < module->end)
            return module;
    }
    return NULL;
}

int dl_iterate_phdr(visitor *visit, void *data)
{
    for (struct module *module = mailbox.modules; module < mailbox.modules + mailbox.module_count; module++) {
        /* The counts tell a cache that modules have come and gone. */
        struct dl_phdr_info info = {
            module->bias, module->name, module->headers, module->header_count, 1000, 1000, 0, NULL};
        int result = visit(&info, sizeof info, data);
        if (result != 0)
            return result;
    }
    return real_iterate(visit, data);
}

int _dl_find_object(void *address, struct dl_find_object *result)
{
    struct module *module = module_at(address);
    if (module == NULL)
        return real_find(address, result);
    result->flags = 0;
    result->start = module->start;
    result->end = module->end;
    result->link_map = 0;
#ifdef __arm__
    result->table = module->exidx;
    result->table_count = module->exidx_count;
#else
    result->table = module->eh_frame_hdr;
#endif
    return 0;
}

uintptr_t __gnu_Unwind_Find_exidx(void *address, int *count)
{
    struct module *module = module_at(address);
    if (module == NULL)
        return real_find_exidx(address, count);
    *count = module->exidx_count;
    return module->exidx;
}

#ifdef __arm__
/* This file's unwind tables mention them, and an unwinder uses its own. */
__attribute__((visibility("hidden"))) void __aeabi_unwind_cpp_pr0(void) {}
__attribute__((visibility("hidden"))) void __aeabi_unwind_cpp_pr1(void) {}
#endif

/* The harness takes over at an exit, and reads the second argument. */
static void hand_over(int status)
{
    syscall(SYS_exit_group, status, &mailbox);
}

static void on_signal(int number, void *info, void *context)
{
    (void)number, (void)info;
    mailbox.result = backtrace(context, mailbox.frames, FRAMES_MAX);
    hand_over(0);
}

/* The entry point. Its stack is aligned as no call would leave it. */
#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void)
{
    static const struct sigaction action = {.handler = on_signal, .flags = SA_SIGINFO | SA_ONSTACK};
    static const struct stack stack = {signal_stack, 0, sizeof signal_stack};
    void *shim;

#if defined(__x86_64__)
    __asm__ volatile(".cfi_undefined %rip");
#elif defined(__aarch64__)
    __asm__ volatile(".cfi_undefined x30");
#endif
    real_iterate = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    real_find = dlsym(RTLD_NEXT, "_dl_find_object");
    real_find_exidx = dlsym(RTLD_NEXT, "__gnu_Unwind_Find_exidx");
    shim = dlopen(getenv("UNDERSTUDY_SHIM"), RTLD_NOW);
    backtrace = shim == NULL ? NULL : dlsym(shim, "understudy_backtrace");
    if (backtrace == NULL) {
        dprintf(2, "%s\n", dlerror());
        hand_over(1);
    }
    sigaltstack(&stack, NULL);
    sigaction(SIGPROF, &action, NULL);
    hand_over(0);
}
#endif
