/* The shim of UCX's bistro, with stand-ins for what its object files need from the rest of UCX. */
#include <stddef.h>
#include <stdint.h>

/* UCX's statuses are one byte wide. */
signed char ucm_bistro_patch(void *function, void *hook, const char *name, void **original, void **undo);
signed char ucm_bistro_patch_toc(void *function, void *hook, void **undo, uint64_t toc);
signed char ucm_bistro_restore(void *undo);

static void *undo;

int understudy_hook(void *site, void *hook, void **original)
{
#ifdef __powerpc64__
    /* Its header does this in the caller, and refuses to keep the original. */
    uint64_t toc;

    __asm__("mr %0, 2" : "=r"(toc));
    return original ? -1 : ucm_bistro_patch_toc(site, hook, &undo, toc);
#else
    return ucm_bistro_patch(site, hook, "function", original, &undo);
#endif
}

int understudy_unhook(void *site)
{
    (void)site;
    return ucm_bistro_restore(undo);
}

/* With its options all zero, it logs only what is fatal. */
uint64_t ucm_global_opts[32];

void __ucm_log(void) { __builtin_trap(); }
size_t ucm_get_page_size(void) { return 4096; }

/* It only names a library for the log. */
__attribute__((visibility("hidden"))) int dladdr(void) { return 0; }

/* The compiler's own library has this. */
uint32_t __aarch64_cas4_sync(uint32_t expected, uint32_t desired, volatile uint32_t *word)
{
    uint32_t old = *word;

    if (old == expected)
        *word = desired;
    return old;
}
