/* The shim of Open MPI's patcher. */
#include "opal/mca/patcher/base/base.h"
#include "opal/mca/patcher/overwrite/patcher_overwrite.h"

static mca_patcher_base_patch_t *patches[8];
static size_t patch_count;

void standin_append(void *patch)
{
    patches[patch_count++] = patch;
}

/* It never offers the original, and says so by leaving it null. */
int understudy_hook(void *site, void *hook, void **original)
{
    (void)original;
    return mca_patcher_overwrite_module.patch_address((uintptr_t)site, (uintptr_t)hook);
}

int understudy_hook_symbol(const char *name, void *hook)
{
    return mca_patcher_overwrite_module.patch_symbol(name, (uintptr_t)hook, NULL);
}

/* Closing the framework undoes the list, the latest first. */
int understudy_unhook(void *site)
{
    (void)site;
    while (patch_count > 0) {
        mca_patcher_base_patch_t *patch = patches[--patch_count];

        patch->patch_restore(patch);
    }
    return 0;
}
