/* Loads the interpreter with dlopen, as a plug-in's host does, and runs its argument. */
#include <dlfcn.h>

int main(int count, char **arguments)
{
    void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : 0;
    if (!library)
        return 1;
    ((void (*)(void))dlsym(library, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(arguments[2]);
    ((void (*)(void))dlsym(library, "Py_Finalize"))();
    dlclose(library);
    return status;
}
