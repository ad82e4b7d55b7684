#include <adjit.h>

#include <string>

int main()
{
    return std::string(aj_version()) == AJ_VERSION && aj_arg_int(3).as.integer == 3 ? 0 : 1;
}
