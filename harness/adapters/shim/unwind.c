/* A shim for any unwinder that has `_Unwind_Backtrace`, such as libgcc and LLVM's libunwind. */
#include <unwind.h>

struct walk {
    void **frames;
    int count, size;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *data)
{
    struct walk *walk = data;
    walk->frames[walk->count++] = (void *)_Unwind_GetIP(frame);
    return walk->count < walk->size ? _URC_NO_REASON : _URC_END_OF_STACK;
}

int understudy_backtrace(void *context, void **frames, int size)
{
    struct walk walk = {frames, 0, size};
    _Unwind_Reason_Code reason = _Unwind_Backtrace(visit, &walk);
    (void)context;
    return reason == _URC_END_OF_STACK ? walk.count : -walk.count;
}
