/* Hooks one function through the shim that it is linked with, and calls it. */
int understudy_hook(void *site, void *hook, void **original);

static volatile int sum;

static int function(int number)
{
    sum += number;
    sum += number;
    return 1;
}

static int hook(int number)
{
    return number;
}

int main(void)
{
    int (*volatile call)(int) = function;
    void *original;

    if (understudy_hook((void *)function, (void *)hook, &original) != 0)
        return 2;
    return call(0);
}
