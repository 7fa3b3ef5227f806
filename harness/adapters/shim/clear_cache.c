/* What a compiler's own library would supply, for the shims that are linked without one. */
#include <stdint.h>

int __riscv_flush_icache(void *start, void *end, unsigned long flags);
long syscall(long number, ...);

/* No CPU of these has a shorter line. */
enum { LINE_LEN = 16 };

void __clear_cache(void *start, void *end)
{
#if defined(__riscv)
    __riscv_flush_icache(start, end, 0);
#elif defined(__arm__)
    enum { CACHEFLUSH = 0xf0002 };

    syscall(CACHEFLUSH, start, end, 0);
#else
    for (uintptr_t line = (uintptr_t)start & -LINE_LEN; line < (uintptr_t)end; line += LINE_LEN) {
#if defined(__aarch64__)
        __asm__ volatile("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb" : : "r"(line) : "memory");
#elif defined(__powerpc__)
        __asm__ volatile("dcbst 0, %0; sync; icbi 0, %0; sync; isync" : : "r"(line) : "memory");
#endif
    }
#endif
}
