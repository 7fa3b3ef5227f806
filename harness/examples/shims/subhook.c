/* subhook, for x86-64 or i386.
 *
 *     cc -shared -fPIC subhook.c -lsubhook -o subhook.so */
typedef struct subhook_struct *subhook_t;
enum { SUBHOOK_64BIT_OFFSET = 1, SUBHOOK_TRAMPOLINE = 2 };
subhook_t subhook_new(void *function, void *hook, int flags);
int subhook_install(subhook_t subhook);
int subhook_remove(subhook_t subhook);
void *subhook_get_trampoline(subhook_t subhook);

static subhook_t last;

int understudy_hook(void *site, void *hook, void **original)
{
    last = subhook_new(site, hook, SUBHOOK_64BIT_OFFSET | SUBHOOK_TRAMPOLINE);
    if (!last || (original && !(*original = subhook_get_trampoline(last))))
        return -1;
    return subhook_install(last);
}

int understudy_unhook(void *site)
{
    (void)site;
    return subhook_remove(last);
}
