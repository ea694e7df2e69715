"""Programs that link the shared libraries of the build tree."""

from harness import BUILD, ROOT, Workspace, need


def link(tmp_path_factory, name, library):
    """Builds tests/programs/library/NAME.c."""
    need("gcc")
    space = Workspace(tmp_path_factory.mktemp(name))
    space.build(
        f"gcc -O2 -g -pthread -I {ROOT}/analyze/include -I {ROOT}/recorder/include $SRC/library/{name}.c"
        f" -L {BUILD}/lib -Wl,-rpath,{BUILD}/lib -l{library} -o {name}"
    )
    return space / name
