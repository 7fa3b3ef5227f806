/* An archive that was built against glibc 2.38 or later calls these, which older ones lack. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 38
long __isoc23_strtol(const char *text, char **end, int base) { return strtol(text, end, base); }
long long __isoc23_strtoll(const char *text, char **end, int base) { return strtoll(text, end, base); }
unsigned long long __isoc23_strtoull(const char *text, char **end, int base) { return strtoull(text, end, base); }

#define SCAN(name, source_type, scan)                     \
    int name(source_type source, const char *format, ...) \
    {                                                     \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        int count = scan(source, format, arguments);      \
        va_end(arguments);                                \
        return count;                                     \
    }
SCAN(__isoc23_sscanf, const char *, vsscanf)
SCAN(__isoc23_fscanf, FILE *, vfscanf)
#endif
