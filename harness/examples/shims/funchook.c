/* funchook, for x86-64, i386 or AArch64.
 *
 *     cc -shared -fPIC funchook.c -lfunchook -o funchook.so */
typedef struct funchook funchook_t;
funchook_t *funchook_create(void);
int funchook_prepare(funchook_t *funchook, void **function, void *hook);
int funchook_install(funchook_t *funchook, int flags);
int funchook_uninstall(funchook_t *funchook, int flags);

static funchook_t *last;

int understudy_hook(void *site, void *hook, void **original)
{
    last = funchook_create();
    /* It replaces the pointer with one to the trampoline. */
    if (!last || funchook_prepare(last, &site, hook) != 0)
        return -1;
    if (original)
        *original = site;
    return funchook_install(last, 0);
}

int understudy_unhook(void *site)
{
    (void)site;
    return funchook_uninstall(last, 0);
}
