/* Hands each request to one build of gator's sampler, and prints what it records. */
#include "request.h"
#include "wire.h"

/* There is one for each of the twin's builds. */
void sample_0(void), sample_1(void), sample_2(void), sample_3(void), sample_4(void), sample_5(void), sample_6(void);

struct request request;
u64 *kernel_callers;
struct file *files;

static char *stack;
static u64 stack_len, frames;

int read_stack(void *to, u64 address, u64 len)
{
    u64 offset = address - request.stack_address;

    if (offset > stack_len || len > stack_len - offset)
        return 0;
    memcpy(to, stack + offset, len);
    return 1;
}

void record_header(void)
{
    if (request.wants_records)
        printf("\"header\"");
}

void record_frame(u64 address, u64 cookie, int in_kernel)
{
    unsigned long long wide = address;

    if (request.wants_records)
        printf(",{\"frame\":[%llu,%u,%s]}", wide, (unsigned)cookie, in_kernel ? "true" : "false");
    else if (frames > 0) /* The first is the pc. */
        printf("%s%llu", frames > 1 ? "," : "", wide);
    frames++;
}

void record_footer(void)
{
    if (request.wants_records)
        printf(",\"footer\"");
}

int main(void)
{
    void (*builds[])(void) = {sample_0, sample_1, sample_2, sample_3, sample_4, sample_5, sample_6};

    for (;;) {
        receive(&request, sizeof request);
        kernel_callers = receive_into(kernel_callers, request.caller_count * sizeof *kernel_callers);
        files = receive_into(files, request.file_count * sizeof *files);
        receive(&stack_len, sizeof stack_len);
        stack = receive_into(stack, stack_len);
        frames = 0;
        fputs(request.wants_records ? "[" : "{\"answer\":{\"callers\":[", stdout);
        builds[request.build]();
        puts(request.wants_records ? "]" : "]}}");
    }
}
