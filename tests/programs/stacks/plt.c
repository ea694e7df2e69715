#ifdef LIBRARY
void nothing(void)
{
}
#else
void nothing(void);
void outer(void)
{
    for (long i = 0; i < 200000000; i++)
        nothing();
}
#endif
