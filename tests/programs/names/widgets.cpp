// C++ functions that are met both inlined and out of line, with and without mangled names.
#include "widgets.h"

volatile int sink;

namespace shop
{
KEEP int price(int x)
{
    return sink = x + 1;
}

KEEP int price(double x)
{
    return sink = static_cast<int>(x * 3);
}

KEEP __attribute__((abi_tag("tagged"))) int label(int x)
{
    return sink = x - 9;
}

extern "C" KEEP int plain_c(int x)
{
    return sink = x * 11;
}

namespace
{
struct Hidden {
    int count(const char *text) const
    {
        return sink = text[0] & 0x7f;
    }
};
} // namespace
} // namespace shop

int (shop::Widget::*volatile weigh)(int) const = &shop::Widget::weigh;
int (shop::Hidden::*volatile count)(const char *) const = &shop::Hidden::count;
int (*volatile file_private)(const shop::Widget &, unsigned long) = shop::file_private;

int main(int argc, char **argv)
{
    const shop::Widget widget(argc);
    const shop::Hidden hidden;
    auto first = [](int x) KEEP { return sink = x + 40; };
    auto second = [](int x) KEEP { return sink = x * 50; };
    return widget.weigh(argc) + (widget.*weigh)(2) + hidden.count(argv[0]) +
           (hidden.*count)(argv[0]) + shop::file_private(widget, argc) + file_private(widget, 1) +
           shop::price(argc) + shop::price(1.0 * argc) + shop::label(argc) + shop::plain_c(argc) +
           shop::twice(argc) + first(argc) + second(argc) + shop::second_file(argc);
}
