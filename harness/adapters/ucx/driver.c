/* Calls UCX's bistro, and stands in for what its object files need from the rest of UCX and from the C library. */
#include "runtime.h"

/* UCX's statuses are one byte wide. */
signed char ucm_bistro_patch(uintptr_t function, uintptr_t hook, const char *name, uintptr_t *original, void **undo);
signed char ucm_bistro_patch_toc(uintptr_t function, uintptr_t hook, void **undo, uint64_t toc);
signed char ucm_bistro_restore(void *undo);
void __clear_cache(void *start, void *end);

static void *undo;

int driver_patch(uintptr_t function, uintptr_t hook, uintptr_t *original)
{
#ifdef __powerpc64__
    /* Its header does this in the caller, and refuses to keep the original. */
    uint64_t toc;

    __asm__("mr %0, 2" : "=r"(toc));
    return original ? -1 : ucm_bistro_patch_toc(function, hook, &undo, toc);
#else
    return ucm_bistro_patch(function, hook, "function", original, &undo);
#endif
}

int driver_patch_by_name(const char *name, uintptr_t hook)
{
    (void)name, (void)hook;
    return NOT_OFFERED;
}

int driver_restore(void)
{
    return ucm_bistro_restore(undo);
}

/* With its options all zero, it logs only what is fatal. */
uint64_t ucm_global_opts[32];
uintptr_t __stack_chk_guard;

void __ucm_log(void) { __builtin_trap(); }
void __stack_chk_fail(void) { __builtin_trap(); }
size_t ucm_get_page_size(void) { return 4096; }
int pthread_mutex_lock(void) { return 0; }
int pthread_mutex_unlock(void) { return 0; }
int dladdr(void) { return 0; }
int snprintf(void) { return 0; }
int __snprintf_chk(void) { return 0; }
size_t strlen(void) { return 0; }

int __riscv_flush_icache(void *start, void *end)
{
    __clear_cache(start, end);
    return 0;
}

uint32_t __aarch64_cas4_sync(uint32_t expected, uint32_t desired, volatile uint32_t *word)
{
    uint32_t old = *word;

    if (old == expected)
        *word = desired;
    return old;
}

/* Three milliseconds pass at each look. */
int gettimeofday(long time[2])
{
    static long looks;

    time[0] = 0;
    time[1] = 3000 * looks++;
    return 0;
}
