/* The process in which a hooking library's shim runs, on the emulator. The harness maps a function
 * and a hook into it, fills in the mailbox, and lets it go on.
 *
 * It is compiled for each CPU without a C library's headers. With -DSTAND_IN, this file is the
 * library that it is linked against. */
#include <stddef.h>
#include <stdint.h>

#ifdef STAND_IN
void __errno_location(void) {}
void __libc_calloc(void) {}
void __libc_malloc(void) {}
void __libc_realloc(void) {}
void dlerror(void) {}
void dlopen(void) {}
void dlsym(void) {}
void dprintf(void) {}
void getenv(void) {}
void syscall(void) {}
#else

#if defined(__x86_64__)
#define SYS_exit_group 231
#elif defined(__i386__)
#define SYS_exit_group 252
#elif defined(__arm__)
#define SYS_exit_group 248
#elif defined(__powerpc__)
#define SYS_exit_group 234
#else
#define SYS_exit_group 94
#endif
#define ENOMEM 12
#define RTLD_NOW 2
#define RTLD_NEXT ((void *)-1)
#define MAP_FAILED ((void *)-1)

/* These three are as `mailbox.rs` has them. */
enum task { PATCH, TWICE, RESTORE, UNKNOWN_SYMBOL };
enum entry { SUCCEEDS, FAILS, LOCK, UNLOCK };

static volatile struct {
    /* The first four are also two of ELFv1's function descriptors. */
    uint64_t site, site_toc, hook, hook_toc;
    uint64_t task, wants_original;
    /* How many more allocations succeed. */
    uint64_t allocations;
    uint64_t has_returned, status, original, has_run_out;
    uint64_t can_unhook, can_hook_symbols, journal;
} mailbox = {.allocations = UINT64_MAX};

/* The harness sees the stores to this page in order with those to the code. */
static _Alignas(4096) volatile unsigned char journal[4096];

int *__errno_location(void);
void *__libc_calloc(size_t, size_t);
void *__libc_malloc(size_t);
void *__libc_realloc(void *, size_t);
char *dlerror(void);
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
int dprintf(int, const char *, ...);
char *getenv(const char *);
long syscall(long, ...);

static int (*hook)(void *, void *, void **);
static int (*unhook)(void *);
static int (*hook_symbol)(const char *, void *);
static void *(*real_mmap)(void *, size_t, int, int, int, long);
static void *(*real_mmap64)(void *, size_t, int, int, int, int64_t);
static int (*real_lock)(void *);
static int (*real_trylock)(void *);
static int (*real_unlock)(void *);

static int may_allocate(void)
{
    if (mailbox.allocations == 0) {
        mailbox.has_run_out = 1;
        *__errno_location() = ENOMEM;
        return 0;
    }
    mailbox.allocations--;
    return 1;
}

void *malloc(size_t size)
{
    return may_allocate() ? __libc_malloc(size) : NULL;
}

void *calloc(size_t count, size_t size)
{
    return may_allocate() ? __libc_calloc(count, size) : NULL;
}

void *realloc(void *old, size_t size)
{
    return may_allocate() ? __libc_realloc(old, size) : NULL;
}

void *mmap(void *address, size_t len, int protection, int flags, int file, long offset)
{
    return may_allocate() ? real_mmap(address, len, protection, flags, file, offset) : MAP_FAILED;
}

void *mmap64(void *address, size_t len, int protection, int flags, int file, int64_t offset)
{
    return may_allocate() ? real_mmap64(address, len, protection, flags, file, offset) : MAP_FAILED;
}

static int record_success(int error, enum entry entry)
{
    if (error == 0)
        journal[0] = entry;
    return error;
}

int pthread_mutex_lock(void *mutex)
{
    return record_success(real_lock(mutex), LOCK);
}

int pthread_mutex_trylock(void *mutex)
{
    return record_success(real_trylock(mutex), LOCK);
}

int pthread_mutex_unlock(void *mutex)
{
    return record_success(real_unlock(mutex), UNLOCK);
}

#ifdef __arm__
/* This file's unwind tables mention them. */
__attribute__((visibility("hidden"))) void __aeabi_unwind_cpp_pr0(void) {}
__attribute__((visibility("hidden"))) void __aeabi_unwind_cpp_pr1(void) {}
#endif

/* The harness takes over at an exit, and reads the second argument. */
static void hand_over(int status)
{
    syscall(SYS_exit_group, status, &mailbox);
}

static int record_return(int status)
{
    journal[0] = status == 0 ? SUCCEEDS : FAILS;
    mailbox.status = status;
    return status;
}

#if defined(__powerpc64__) && _CALL_ELF != 2
#define POINTER(field) ((void *)&mailbox.field)
#define CODE(pointer) (*(uintptr_t *)(pointer))
#else
#define POINTER(field) ((void *)(uintptr_t)mailbox.field)
#define CODE(pointer) ((uintptr_t)(pointer))
#endif

static void do_task(void)
{
    void *original = NULL;

    mailbox.original = 0;
    if (mailbox.task == UNKNOWN_SYMBOL) {
        record_return(hook_symbol("no_such_function", POINTER(hook)));
        return;
    }
    if (record_return(hook(POINTER(site), POINTER(hook), mailbox.wants_original ? &original : NULL)) != 0)
        return;
    if (original != NULL)
        mailbox.original = CODE(original);
    if (mailbox.task == TWICE)
        record_return(hook(POINTER(site), POINTER(hook), NULL));
    if (mailbox.task == RESTORE)
        record_return(unhook(POINTER(site)));
}

/* The entry point. Its stack is aligned as no call would leave it. */
#if defined(__x86_64__) || defined(__i386__)
__attribute__((force_align_arg_pointer))
#endif
void _start(void)
{
    void *shim;

    real_mmap = dlsym(RTLD_NEXT, "mmap");
    real_mmap64 = dlsym(RTLD_NEXT, "mmap64");
    real_lock = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    real_trylock = dlsym(RTLD_NEXT, "pthread_mutex_trylock");
    real_unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
    shim = dlopen(getenv("UNDERSTUDY_SHIM"), RTLD_NOW);
    hook = shim == NULL ? NULL : dlsym(shim, "understudy_hook");
    if (hook == NULL) {
        dprintf(2, "%s\n", dlerror());
        hand_over(1);
    }
    unhook = dlsym(shim, "understudy_unhook");
    hook_symbol = dlsym(shim, "understudy_hook_symbol");
    /* This frees the message about a symbol that is missing, which would otherwise be done in every task. */
    dlerror();
    dlerror();
    mailbox.can_unhook = unhook != NULL;
    mailbox.can_hook_symbols = hook_symbol != NULL;
    mailbox.journal = (uintptr_t)journal;
    for (;;) {
        mailbox.has_returned = 1;
        hand_over(0);
        do_task();
    }
}
#endif
