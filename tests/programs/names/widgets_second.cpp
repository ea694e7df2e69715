#include "widgets.h"

KEEP int shop::second_file(int x)
{
    const Widget widget(x);
    return widget.weigh(x) + twice(x) + file_private(widget, x);
}
