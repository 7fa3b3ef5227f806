/*
 * Stands in for libcufile, libcudart or libcuda. Each call goes to the supervisor,
 * inside a system call that every container allows and that fails harmlessly without one.
 *
 * FUNCTIONS names a file with a line for each of the library's functions: MODELLED(symbol, name, since),
 * SECOND_VERSION(name) for one that is the same with `_v2`, or UNMODELLED(symbol).
 */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As sim/src/gds/message.rs has them. */
#define SIGNATURE -0x676473
enum { DONE, AGAIN, HOST_FUNCTION, EARLY };
enum { ARGUMENTS = 9 };
struct message {
    char name[64];
    long arguments[ARGUMENTS], per_thread_stream, is_after_main, release, texts, configuration_path;
    long python_thread, python_minor;
    long value, error, ticket;
};

struct host_function {
    long ticket, stream, takes_stream;
    void *function, *data;
};

static long ask(const char *name, long per_thread_stream, const long arguments[ARGUMENTS]);

static void *run_host_function(void *own)
{
    struct host_function *queued = own;

    ask("understudyHostFunctionStarts", 0, (long[ARGUMENTS]){queued->ticket});
    if (queued->takes_stream)
        ((void (*)(long, int, void *))queued->function)(queued->stream, 0, queued->data);
    else
        ((void (*)(void *))queued->function)(queued->data);
    ask("understudyHostFunctionEnds", 0, (long[ARGUMENTS]){queued->ticket});
    free(queued);
    return NULL;
}

static void give_up(const char *name, const char *why)
{
    fprintf(stderr, "understudy: %s %s\n", name, why);
    _exit(127);
}

/* They are null in a process that has no Python. */
const char *Py_GetVersion(void) __attribute__((weak));
void *PyGILState_GetThisThreadState(void) __attribute__((weak));
static int python_minor;

int __cxa_thread_atexit_impl(void (*function)(void *), void *data, void *library) __attribute__((weak));
extern void *__dso_handle;
static _Thread_local int is_after_main;

static void note_exit(void *unused)
{
    (void)unused;
    is_after_main = 1;
}

__attribute__((constructor)) static void begin(void)
{
    /* exit runs a thread's destructors before the atexit handlers and the static destructors. */
    if (__cxa_thread_atexit_impl)
        __cxa_thread_atexit_impl(note_exit, NULL, &__dso_handle);
    /* A build without the GIL has other layouts. */
    if (Py_GetVersion && PyGILState_GetThisThreadState && !strstr(Py_GetVersion(), "free-threading"))
        sscanf(Py_GetVersion(), "3.%d", &python_minor);
}

/* Virtual time moves only while every thread sleeps, so one that polls must sleep too. */
static _Thread_local useconds_t pause_us;

static void pause_longer(void)
{
    pause_us = pause_us < 5000 ? 2 * pause_us + 20 : pause_us;
    usleep(pause_us);
}

static long ask(const char *name, long per_thread_stream, const long arguments[ARGUMENTS])
{
    static char texts[4096];
    struct message message = {
        .per_thread_stream = per_thread_stream,
        .is_after_main = is_after_main,
        .release = RELEASE,
        .texts = (long)texts,
        .configuration_path = (long)getenv("CUFILE_ENV_PATH_JSON"),
        .python_thread = python_minor ? (long)PyGILState_GetThisThreadState() : 0,
        .python_minor = python_minor,
    };
    int earlier = errno;
    long state;

    memcpy(message.name, name, strnlen(name, sizeof message.name - 1));
    memcpy(message.arguments, arguments, sizeof message.arguments);
    while ((state = syscall(SYS_readahead, SIGNATURE, &message, 0)) == AGAIN)
        pause_longer();
    if (state == EARLY)
        pause_longer();
    else
        pause_us /= 2;
    if (state < 0)
        give_up(name, errno == ENOMEM ? "cannot map its pinned memory; raise `ulimit -v`"
                                      : "is a stand-in, and works only under `understudy gds run` or `gds explore`");
    if (state == HOST_FUNCTION) {
        struct host_function *queued = malloc(sizeof *queued);
        pthread_t thread;

        if (queued)
            *queued = (struct host_function){message.ticket, arguments[0], strstr(name, "Callback") != NULL,
                                             (void *)arguments[1], (void *)arguments[2]};
        if (!queued || pthread_create(&thread, NULL, run_host_function, queued) || pthread_detach(thread))
            give_up(name, "cannot start a thread for its function");
    }
    errno = message.error ? (int)message.error : earlier;
    return message.value;
}

/* No function has more than nine arguments that matter, and none has one that is not an integer. */
#define FORWARD(symbol, name, per_thread_stream)                                              \
    long symbol(long a, long b, long c, long d, long e, long f, long g, long h, long i)       \
    {                                                                                         \
        return ask(#name, per_thread_stream, (long[ARGUMENTS]){a, b, c, d, e, f, g, h, i});   \
    }
#define ALIAS(symbol, name) __typeof__(name) symbol __attribute__((alias(#name)));

/* Headers rename calls by their version, and by what the null stream means. */
#define MODELLED(symbol, name, since)    \
    FORWARD(symbol, symbol, 0)           \
    FORWARD(symbol##_ptsz, symbol, 1)    \
    ALIAS(symbol##_ptds, symbol##_ptsz)
#define SECOND_VERSION(name)           \
    ALIAS(name##_v2, name)             \
    ALIAS(name##_v2_ptsz, name##_ptsz) \
    ALIAS(name##_v2_ptds, name##_ptsz)
/* A program that only links one of these still starts, and the supervisor can name it when it is called. */
static const long none[ARGUMENTS];
#define UNMODELLED(symbol)                               \
    long symbol(void) { return ask(#symbol, 0, none); }  \
    ALIAS(symbol##_ptsz, symbol)                         \
    ALIAS(symbol##_ptds, symbol)
#include FUNCTIONS
#undef MODELLED
#undef SECOND_VERSION

#ifdef RUNTIME
FORWARD(understudyKeep, understudyKeep, 0)

/* What nvcc puts around a kernel. Only the launch itself fails. */
#define NOTHING(name) long name(void) { return 0; }
NOTHING(__cudaRegisterFatBinary)
NOTHING(__cudaRegisterFatBinaryEnd)
NOTHING(__cudaUnregisterFatBinary)
NOTHING(__cudaRegisterFunction)
NOTHING(__cudaRegisterVar)
NOTHING(__cudaRegisterManagedVar)
NOTHING(__cudaRegisterHostVar)
NOTHING(__cudaRegisterUnifiedTable)
NOTHING(__cudaInitModule)
NOTHING(__cudaGetKernel)
NOTHING(__cudaPushCallConfiguration)
NOTHING(__cudaPopCallConfiguration)
#endif

#ifdef DRIVER
UNMODELLED(understudyComparesCufile)
#undef UNMODELLED

int cuGetProcAddress_v2(const char *name, void **function, int release, unsigned long flags, int *status)
{
    enum { INVALID_VALUE = 1, NO_SUCH_SYMBOL = 1, PER_THREAD_STREAM = 2 };

    if (!name || !function)
        return INVALID_VALUE;
    *function = strcmp(name, "cuGetProcAddress") ? NULL : (void *)cuGetProcAddress_v2;
    /* A function's versions come oldest first. */
#define MODELLED(symbol, own, since)              \
    if (release >= since && !strcmp(name, #own))  \
        *function = flags & PER_THREAD_STREAM ? (void *)symbol##_ptsz : (void *)symbol;
#define SECOND_VERSION(own)
#define UNMODELLED(symbol)       \
    if (!strcmp(name, #symbol))  \
        *function = (void *)symbol;
#include FUNCTIONS
    if (status)
        *status = *function ? 0 : NO_SUCH_SYMBOL;
    return 0;
}

int cuGetProcAddress(const char *name, void **function, int release, unsigned long flags)
{
    enum { NOT_FOUND = 500 };
    int result = cuGetProcAddress_v2(name, function, release, flags, NULL);

    return result || *function ? result : NOT_FOUND;
}
#endif
