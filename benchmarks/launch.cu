// The functions of launch.c on a bare cuLaunchKernel, as the limit.
#include <cuda.h>

__device__ int counter;
static CUfunction function;
static int *address;

__global__ void count(int *total, int step)
{
    total[threadIdx.x] += step;
}

extern "C" bool prepare(const char *device_name)
{
    return cudaSetDevice(atoi(device_name + sizeof "cuda")) == cudaSuccess &&
           cudaGetSymbolAddress((void **)&address, counter) == cudaSuccess &&
           cudaGetFuncBySymbol(&function, (const void *)count) == cudaSuccess;
}

extern "C" int launch_many(int launches)
{
    int step = 1;
    void *args[] = {&address, &step};
    for (int i = 0; i < launches; i++) {
        if (cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, args, nullptr) != CUDA_SUCCESS)
            return -1;
    }
    int total = 0;
    return cudaMemcpy(&total, address, sizeof total, cudaMemcpyDefault) == cudaSuccess ? total : -1;
}
