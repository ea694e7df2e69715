// Small, with many kinds of DWARF entries. tests/fuzz/run compiles it into seeds.
namespace outer {
namespace {
template <typename T, int N> struct box {
    T items[N];
    __attribute__((always_inline)) T at(int i) const { return items[i % N] * 3; }
    __attribute__((noinline)) void put(T (*make)(const T &, ...), int box::*) volatile
    {
        items[1] = make(T());
    }
};
} // namespace

enum class colour { red };
typedef union { int number; } either;

template <typename F> __attribute__((noinline)) static int twice(F f, colour, either &&e)
{
    return f(e.number) + f(2);
}

int entry(int n, long (*make)(const long &, ...))
{
    static box<long, 4> b;
    b.put(make, nullptr);
    if (__builtin_expect(n < 0, 0))
        __builtin_trap();
    return twice([&](int i) { return int(b.at(i + n)); }, colour::red, either{n});
}
} // namespace outer
