#include "plugin.h"

int main(void)
{
    return plugin_run();
}
