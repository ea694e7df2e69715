#define KEEP __attribute__((noinline))

extern volatile int sink;

namespace shop
{
struct Widget {
    int size;
    explicit Widget(int wanted) : size(wanted + sink)
    {
    }
    int weigh(int times) const
    {
        return sink = size * times;
    }
};

template <typename T> KEEP T twice(T value)
{
    sink = 2;
    return value + value;
}

static inline int file_private(const Widget &widget, unsigned long times)
{
    return sink = widget.size + static_cast<int>(times);
}

int second_file(int x);
} // namespace shop
