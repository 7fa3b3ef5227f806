/* Calls Open MPI's patcher once. It is linked with the patcher and run on an emulated CPU. */
#include "opal/mca/patcher/base/base.h"
#include "opal/mca/patcher/overwrite/patcher_overwrite.h"

/* The harness fills this in before each call. */
struct {
    uint64_t site, site_toc, hook, hook_toc;
    /* How many more allocations succeed. */
    uint64_t allocations;
    int64_t status;
} request;

static _Alignas(16) unsigned char heap[4096];
static size_t heap_used;

void *standin_allocate(size_t size)
{
    if (request.allocations == 0 || size > sizeof heap - heap_used)
        return NULL;
    request.allocations--;
    void *object = heap + heap_used;
    heap_used += (size + 15) & ~(size_t)15;
    return object;
}

void *memcpy(void *to, const void *from, size_t len)
{
    for (size_t at = 0; at < len; at++)
        ((unsigned char *)to)[at] = ((const unsigned char *)from)[at];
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

void __clear_cache(void *start, void *end)
{
    (void)start;
    (void)end;
}

void patch_once(void)
{
#if defined(__powerpc64__) && _CALL_ELF != 2
    /* Under ELFv1, a function pointer is the address of the code's address and its TOC. */
    uintptr_t site = (uintptr_t)&request.site, hook = (uintptr_t)&request.hook;
#else
    uintptr_t site = request.site, hook = request.hook;
#endif
    heap_used = 0;
    request.status = mca_patcher_overwrite_module.patch_address(site, hook);
}
