/* A shim for libunwind, which starts from the signal's context. It declares what `libunwind.h` would. */
#include <stdint.h>

#if defined(__x86_64__)
#define LOCAL(name) _ULx86_64_##name
#define UNW_REG_IP 16
#elif defined(__aarch64__)
#define LOCAL(name) _ULaarch64_##name
#define UNW_REG_IP 30
#else
#define LOCAL(name) _ULarm_##name
#define UNW_REG_IP 14
#endif
#define UNW_INIT_SIGNAL_FRAME 1

/* As large as the largest CPU's. */
typedef struct {
    _Alignas(16) uintptr_t opaque[4096];
} unw_cursor_t;

int LOCAL(init_local2)(unw_cursor_t *, void *, int);
int LOCAL(get_reg)(unw_cursor_t *, int, void **);
int LOCAL(step)(unw_cursor_t *);

int understudy_backtrace(void *context, void **frames, int size)
{
    unw_cursor_t cursor;
    int count = 0, status = 1;

#ifdef __arm__
    /* ARM's `unw_context_t` is the registers alone. */
    context = (char *)context + 32;
#endif
    if (LOCAL(init_local2)(&cursor, context, UNW_INIT_SIGNAL_FRAME) != 0)
        return 0;
    while (status > 0 && count < size) {
        LOCAL(get_reg)(&cursor, UNW_REG_IP, &frames[count++]);
        status = LOCAL(step)(&cursor);
    }
    return status < 0 ? -count : count;
}
