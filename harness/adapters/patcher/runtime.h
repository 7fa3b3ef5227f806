/* What lies between a patcher's driver and the emulator, in place of a C library. */
#include <stddef.h>
#include <stdint.h>

/* Each driver has these. They return 0 on success, and NOT_OFFERED for what their library cannot do. */
#define NOT_OFFERED 0x7fff
int driver_patch(uintptr_t function, uintptr_t hook, uintptr_t *original);
int driver_patch_by_name(const char *name, uintptr_t hook);
int driver_restore(void);

void *malloc(size_t size);
void free(void *object);
void *memcpy(void *to, const void *from, size_t len);
void *memset(void *to, int byte, size_t len);
int memcmp(const void *left, const void *right, size_t len);
int mprotect(void *address, size_t len, int protection);
