/* A stack walker's shim. Build it for any CPU, and test it:
 *
 *     cc -shared -fPIC shim.c -o shim.so
 *     understudy check frames --subject shim:./shim.so
 *
 * This one wraps the C library's `backtrace`. */
#include <execinfo.h>

int understudy_backtrace(void *context, void **frames, int size)
{
    (void)context;
    return backtrace(frames, size);
}
