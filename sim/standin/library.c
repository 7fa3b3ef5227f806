/*
 * Stands in for libcufile, libcudart or libcuda. Each call goes to the supervisor,
 * inside a system call that every container allows and that fails harmlessly without one.
 *
 * FUNCTIONS is EACH(name) for each of the library's functions.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As sim/src/gds/server.rs has them. */
#define SIGNATURE -0x676473
enum { DONE, AGAIN, HOST_FUNCTION, EARLY };
struct message {
    char name[40];
    long arguments[7], per_thread_stream, release, texts;
    long value, error, ticket;
};

struct host_function {
    long ticket, stream, takes_stream;
    void *function, *data;
};

static long ask(const char *name, long per_thread_stream, const long arguments[7]);

static void *run_host_function(void *own)
{
    struct host_function *queued = own;

    ask("understudyHostFunctionStarts", 0, (long[7]){queued->ticket});
    if (queued->takes_stream)
        ((void (*)(long, int, void *))queued->function)(queued->stream, 0, queued->data);
    else
        ((void (*)(void *))queued->function)(queued->data);
    ask("understudyHostFunctionEnds", 0, (long[7]){queued->ticket});
    free(queued);
    return NULL;
}

static void give_up(const char *name, const char *why)
{
    fprintf(stderr, "understudy: %s %s\n", name, why);
    _exit(127);
}

/* Virtual time moves only while every thread sleeps, so one that polls must sleep too. */
static _Thread_local useconds_t pause_us;

static void pause_longer(void)
{
    pause_us = pause_us < 5000 ? 2 * pause_us + 20 : pause_us;
    usleep(pause_us);
}

static long ask(const char *name, long per_thread_stream, const long arguments[7])
{
    static char texts[4096];
    struct message message = {.per_thread_stream = per_thread_stream, .release = RELEASE, .texts = (long)texts};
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

/* No function has more than seven arguments that matter, and none has one that is not an integer. */
#define FORWARD(symbol, name, per_thread_stream)                                  \
    long symbol(long a, long b, long c, long d, long e, long f, long g)           \
    {                                                                             \
        return ask(#name, per_thread_stream, (long[7]){a, b, c, d, e, f, g});     \
    }
#define ALIAS(symbol, name) long symbol(long, long, long, long, long, long, long) __attribute__((alias(#name)));

/* Headers rename calls by their version, and by what the null stream means. */
#define EACH(name)                   \
    FORWARD(name, name, 0)           \
    FORWARD(name##_ptsz, name, 1)    \
    ALIAS(name##_v2, name)           \
    ALIAS(name##_ptds, name##_ptsz)  \
    ALIAS(name##_v2_ptsz, name##_ptsz) \
    ALIAS(name##_v2_ptds, name##_ptsz)
FUNCTIONS
#undef EACH

#ifdef RUNTIME
/* What nvcc puts around a kernel. Only the launch itself fails. */
#define NOTHING(name) long name(void) { return 0; }
NOTHING(__cudaRegisterFatBinary)
NOTHING(__cudaRegisterFatBinaryEnd)
NOTHING(__cudaUnregisterFatBinary)
NOTHING(__cudaRegisterFunction)
NOTHING(__cudaRegisterVar)
NOTHING(__cudaRegisterManagedVar)
NOTHING(__cudaInitModule)
NOTHING(__cudaGetKernel)
NOTHING(__cudaPushCallConfiguration)
NOTHING(__cudaPopCallConfiguration)
#endif

#ifdef DRIVER
ALIAS(cuCtxCreate_v3, cuCtxCreate)
ALIAS(cuCtxCreate_v4, cuCtxCreate)

int cuGetProcAddress_v2(const char *name, void **function, int release, unsigned long flags, int *status)
{
    enum { INVALID_VALUE = 1, NO_SUCH_SYMBOL = 1, PER_THREAD_STREAM = 2 };

    (void)release;
    if (!name || !function)
        return INVALID_VALUE;
    *function = strcmp(name, "cuGetProcAddress") ? NULL : (void *)cuGetProcAddress_v2;
#define EACH(own) \
    if (!strcmp(name, #own)) \
        *function = flags & PER_THREAD_STREAM ? (void *)own##_ptsz : (void *)own;
    FUNCTIONS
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
