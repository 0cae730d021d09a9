// bindgen's input: the calls that we use, all with the same ABI from HIP 5.2 to 7.x.
//
// Nothing is linked, so each call is bound as a pointer type and not as a declaration.

#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#define BIND(call) typedef __typeof__(call) *PFN_##call;

BIND(hipInit)
BIND(hipRuntimeGetVersion)
BIND(hipDriverGetVersion)
BIND(hipGetErrorName)
BIND(hipGetLastError)

BIND(hipGetDeviceCount)
BIND(hipGetDevice)
BIND(hipSetDevice)
BIND(hipDeviceGetName)
BIND(hipDeviceGetAttribute)
BIND(hipDeviceTotalMem)
BIND(hipDeviceSynchronize)
BIND(hipDeviceCanAccessPeer)
BIND(hipDeviceEnablePeerAccess)
BIND(hipGetDeviceProperties)

BIND(hipMemGetInfo)
BIND(hipMalloc)
BIND(hipFree)
BIND(hipHostMalloc)
BIND(hipHostFree)
BIND(hipHostGetDevicePointer)
BIND(hipMemcpyAsync)
BIND(hipMemcpyPeerAsync)
BIND(hipMemsetAsync)

BIND(hipStreamCreateWithFlags)
BIND(hipStreamDestroy)
BIND(hipStreamSynchronize)
BIND(hipStreamQuery)
BIND(hipStreamWaitEvent)
BIND(hipStreamBeginCapture)
BIND(hipStreamEndCapture)
BIND(hipStreamIsCapturing)

BIND(hipEventCreateWithFlags)
BIND(hipEventDestroy)
BIND(hipEventRecord)
BIND(hipEventSynchronize)
BIND(hipEventQuery)
BIND(hipEventElapsedTime)

BIND(hipModuleLoadData)
BIND(hipModuleUnload)
BIND(hipModuleGetFunction)
BIND(hipModuleLaunchKernel)

BIND(hipGraphInstantiateWithFlags)
BIND(hipGraphLaunch)
BIND(hipGraphDestroy)
BIND(hipGraphExecDestroy)

BIND(hiprtcVersion)
BIND(hiprtcGetErrorString)
BIND(hiprtcCreateProgram)
BIND(hiprtcDestroyProgram)
BIND(hiprtcCompileProgram)
BIND(hiprtcGetProgramLogSize)
BIND(hiprtcGetProgramLog)
BIND(hiprtcGetCodeSize)
BIND(hiprtcGetCode)
