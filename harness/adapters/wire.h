/* Reads requests from standard input, and flushes the replies whenever it has to wait for more. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void receive(void *to, size_t len)
{
    static char buffer[1 << 16];
    static size_t start, end;

    while (len > 0) {
        if (start == end) {
            fflush(stdout);
            ssize_t got = read(0, buffer, sizeof buffer);
            if (got <= 0)
                exit(0);
            start = 0;
            end = got;
        }
        size_t part = len < end - start ? len : end - start;
        memcpy(to, buffer + start, part);
        to = (char *)to + part;
        start += part;
        len -= part;
    }
}

/* Reads into a buffer that it resizes. */
static inline void *receive_into(void *buffer, size_t len)
{
    buffer = realloc(buffer, len + 1);
    if (!buffer)
        abort();
    receive(buffer, len);
    return buffer;
}
