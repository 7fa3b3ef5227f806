/* Dobby, for x86-64, i386, AArch64 or ARM.
 *
 *     cc -shared -fPIC dobby.c libdobby.a -lstdc++ -o dobby.so */
int DobbyHook(void *address, void *replacement, void **original);
int DobbyDestroy(void *address);

int understudy_hook(void *site, void *hook, void **original)
{
    return DobbyHook(site, hook, original);
}

int understudy_unhook(void *site)
{
    return DobbyDestroy(site);
}
