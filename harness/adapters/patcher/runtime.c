/* Gives a patcher one task. It is linked with the patcher and its driver, and run on an emulated CPU. */
#include "runtime.h"

enum { PATCH, TWICE, RESTORE, UNKNOWN_SYMBOL };

/* The harness fills this in before each call. */
struct {
    uint64_t site, site_toc, hook, hook_toc;
    /* How many more allocations succeed, and which call of mprotect fails. */
    uint64_t allocations, failing_protect;
    uint64_t task;
    /* Memory for a trampoline, if one is wanted. */
    uint64_t code;
    int64_t status;
    uint64_t original;
} request;

/* The harness sees every store in order, so these four put a call among them. */
enum { PROTECT, PROTECT_FAILS, FLUSH, WAIT, RETURN };
volatile uintptr_t journal[4];

static void record(uintptr_t kind, const void *address, uintptr_t len, uintptr_t detail)
{
    journal[0] = (uintptr_t)address;
    journal[1] = len;
    journal[2] = detail;
    journal[3] = kind;
}

int mprotect(void *address, size_t len, int protection)
{
    int fails = --request.failing_protect == 0;

    record(fails ? PROTECT_FAILS : PROTECT, address, len, protection);
    return -fails;
}

void __clear_cache(void *start, void *end)
{
    record(FLUSH, start, (char *)end - (char *)start, 0);
}

int sched_yield(void)
{
    record(WAIT, NULL, 0, 0);
    return 0;
}

void *mmap(void)
{
    return (void *)(uintptr_t)request.code;
}

void *malloc(size_t size)
{
    static _Alignas(16) unsigned char heap[4096];
    static size_t used;

    if (request.allocations == 0 || size > sizeof heap - used)
        return NULL;
    request.allocations--;
    used += (size + 15) & ~(size_t)15;
    return heap + used - ((size + 15) & ~(size_t)15);
}

void free(void *object)
{
    (void)object;
}

/* Every emulated CPU allows an access that is not aligned. */
#define COPY(type, at) (*(volatile type *)((char *)to + (at)) = *(const volatile type *)((const char *)from + (at)))

/* As C libraries copy a few bytes: in the widest pieces that fit, of which the last overlaps. */
void *memcpy(void *to, const void *from, size_t len)
{
    size_t piece = len >= sizeof(long) ? sizeof(long) : len >= 4 ? 4 : 1;

    for (size_t done = 0; done < len; done += piece) {
        size_t at = done + piece > len ? len - piece : done;

        if (piece == 1)
            COPY(char, at);
        else if (piece == 4)
            COPY(uint32_t, at);
        else
            COPY(long, at);
    }
    return to;
}

void *memset(void *to, int byte, size_t len)
{
    for (size_t at = 0; at < len; at++)
        ((unsigned char *)to)[at] = byte;
    return to;
}

int memcmp(const void *left, const void *right, size_t len)
{
    int difference = 0;

    for (size_t at = 0; at < len && !difference; at++)
        difference = ((const unsigned char *)left)[at] - ((const unsigned char *)right)[at];
    return difference;
}

static int returned(int status)
{
    record(RETURN, NULL, 0, status != 0);
    return request.status = status;
}

void patch_once(void)
{
#if defined(__powerpc64__) && _CALL_ELF != 2
    /* Under ELFv1, a function pointer is the address of the code's address and its TOC. */
    uintptr_t site = (uintptr_t)&request.site, hook = (uintptr_t)&request.hook;
#else
    uintptr_t site = request.site, hook = request.hook;
#endif
    uintptr_t original = 0;

    if (request.task == UNKNOWN_SYMBOL)
        returned(driver_patch_by_name("no_such_function", hook));
    else if (returned(driver_patch(site, hook, request.code ? &original : NULL)) == 0 && request.task != PATCH)
        returned(request.task == TWICE ? driver_patch(site, hook, NULL) : driver_restore());
    request.original = original;
}
