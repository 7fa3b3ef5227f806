/* Calls Open MPI's patcher. */
#include "opal/mca/patcher/base/base.h"
#include "opal/mca/patcher/overwrite/patcher_overwrite.h"

static mca_patcher_base_patch_t *patches[8];
static size_t patch_count;

void standin_append(void *patch)
{
    patches[patch_count++] = patch;
}

/* It never offers the original, and says so by leaving it null. */
int driver_patch(uintptr_t function, uintptr_t hook, uintptr_t *original)
{
    (void)original;
    return mca_patcher_overwrite_module.patch_address(function, hook);
}

int driver_patch_by_name(const char *name, uintptr_t hook)
{
    return mca_patcher_overwrite_module.patch_symbol(name, hook, NULL);
}

/* Closing the framework undoes the list, the latest first. */
int driver_restore(void)
{
    while (patch_count > 0) {
        mca_patcher_base_patch_t *patch = patches[--patch_count];

        patch->patch_restore(patch);
    }
    return 0;
}
