/* Just enough of a kernel, and of the rest of gator, around one build of gator_backtrace.c. */
#include "request.h"

#undef __arm__
#undef __aarch64__
#if IS_64_BIT
#define __aarch64__ 1
#else
#define __arm__ 1
/* Pointers stay as wide as the host's, and hold only what a 32-bit long gave them. */
#define long int
#endif

#define KERNEL_VERSION(major, minor, patch) ((major) << 16 | (minor) << 8 | (patch))
#define LINUX_VERSION_CODE KERNEL_VERSION(4, MINOR, 0)
#define CONFIG_STACKTRACE 1
#define MODULE_PARM_DESC(name, text) struct unused
#define module_param(name, type, mode) struct unused
#define DEFINE_PER_CPU(type, name) type name
#define per_cpu(name, cpu) (name)
#define get_physical_cpu() 0
#define NO_COOKIE 0U
#define UNRESOLVED_COOKIE (~0U)
#define NULL ((void *)0)
#define true 1
#define false 0
#define bool _Bool

typedef unsigned int u32;
typedef long off_t;

struct pt_regs { unsigned long regs[31], sp, pc; };
#define ARM_fp regs[11]
#define ARM_sp regs[13]
#define ARM_lr regs[14]
#define ARM_pc pc
#define compat_sp regs[13]
#define compat_lr regs[14]
#define PC_REG regs->pc
#define user_mode(regs) (request.mode != MODE_KERNEL)
#define compat_user_mode(regs) (request.mode == MODE_COMPAT)

static struct task_struct { int tgid, pid; } task;
#define current (&task)
static unsigned long gator_backtrace_depth;

#define access_ok(...) 1
#define __copy_from_user_inatomic(to, from, len) (!read_stack(to, (u64)(from), len))
#define get_exec_cookie(cpu, task) 1
#define marshal_backtrace_header(cookie, tgid, pid, time) ((void)(cookie), (void)(time), request.has_room && (record_header(), 1))
#define marshal_backtrace_footer(time) record_footer()

static void marshal_backtrace(unsigned long address, int cookie, int in_kernel)
{
    record_frame(address, cookie, in_kernel);
}

/* A file's cookie is its position, from 1. */
static unsigned int cookie_at(unsigned long address)
{
    for (u64 index = 0; index < request.file_count; index++)
        if (address - files[index].start < files[index].len)
            return index + 1;
    return NO_COOKIE;
}

static unsigned long address_cookie(unsigned long address, off_t *offset)
{
    unsigned int cookie = cookie_at(address);

    if (cookie != NO_COOKIE)
        *offset = address - files[cookie - 1].start;
    return cookie;
}
#define get_address_cookie(cpu, task, address, offset) ((void)(cpu), address_cookie(address, offset))

struct module {
    unsigned int name;
    unsigned long module_core;
    struct { unsigned long base; } core_layout;
};
#define get_cookie(cpu, task, name, from_queue) ((void)(cpu), name)

static inline struct module *__module_address(unsigned long address)
{
    static struct module module;

    module.name = cookie_at(address);
    if (module.name == NO_COOKIE)
        return NULL;
    /* Only the field of this release is right. */
    *(MINOR < 5 ? &module.module_core : &module.core_layout.base) = files[module.name - 1].start;
    return &module;
}

struct stackframe { unsigned long fp, sp, lr, pc; };

static inline void walk_frames(struct stackframe *frame, int (*visit)(struct stackframe *, void *), void *data)
{
    for (u64 index = 0; !visit(frame, data) && index < request.caller_count; index++)
        frame->pc = kernel_callers[index];
}
#define walk_stackframe(task, frame, visit, data) walk_frames(frame, visit, data)

struct stack_trace {
    unsigned int nr_entries, max_entries;
    unsigned long *entries;
    int skip;
};

/* It starts where it is called, and passes through the interrupt. */
static inline void save_stack_trace(struct stack_trace *trace)
{
    for (u64 index = trace->skip; index < request.caller_count + 2 && trace->nr_entries < trace->max_entries; index++)
        trace->entries[trace->nr_entries++] = index == 0 ? request.handler : index == 1 ? request.pc : kernel_callers[index - 2];
}

static inline void save_stack_trace_regs(struct pt_regs *regs, struct stack_trace *trace)
{
    (void)regs;
    trace->skip++;
    save_stack_trace(trace);
}

#include "gator_backtrace.c"

void SAMPLE(void)
{
    struct pt_regs regs = {.pc = request.pc};

    if (IS_64_BIT && request.mode != MODE_COMPAT) {
        regs.sp = request.sp;
        regs.regs[29] = request.fp;
        regs.regs[30] = request.lr;
    } else {
        regs.ARM_sp = request.sp;
        regs.ARM_fp = request.fp;
        regs.ARM_lr = request.lr;
    }
    gator_backtrace_depth = request.depth;
#ifndef GATOR_KERNEL_STACK_UNWINDING
    kernel_stack_unwinding = request.unwinds_kernel;
#endif
    gator_add_sample(0, request.mode == MODE_UNKNOWN ? NULL : &regs, 0);
}
