#include "spin.h"
namespace geometry
{
template <typename T> struct Mesh {
    __attribute__((always_inline)) void refine(T)
    {
        SPIN();
    }
    KEEP void smooth(T amount)
    {
        refine(amount);
        BARRIER();
    }
};
} // namespace geometry
int main(int argc, char **)
{
    geometry::Mesh<double>().smooth(argc);
    return 0;
}
