// Templates of two lambdas that gcc spells alike.
#include <functional>

#define KEEP __attribute__((noinline))

volatile int sink;

template <class Function> KEEP int apply(const Function &function)
{
    return function(sink);
}

template <class... Functions> KEEP int apply_all(Functions &&...functions)
{
    return (functions(sink) + ...);
}

template <class Function> struct Holder {
    Function function;
    KEEP int operator()(int x) const
    {
        return function(x);
    }
};

template <class Function> int both_ways(Function function)
{
    return sink = function(sink);
}

int main()
{
    auto add = [](int x) { return x + 40; };
    auto scale = [](int x) { return x * 50; };
    int (*volatile pointer)(decltype(add)) = both_ways;
    static std::function<int(int)> stored[] = {add, scale};
    return apply(Holder<decltype(add)>{add}) + apply(Holder<decltype(scale)>{scale}) +
           apply_all(add) + apply_all(scale) + both_ways(add) + pointer(add) + stored[sink](1);
}
