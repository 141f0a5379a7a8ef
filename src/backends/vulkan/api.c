#include "backends/vulkan/api.h"

#include "base/numbers.h"

#include <dlfcn.h>
#include <string.h>

#ifdef __APPLE__
static const char *const LOADERS[] = {"libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib",
                                      "/usr/local/lib/libvulkan.1.dylib", "libMoltenVK.dylib"};
#else
static const char *const LOADERS[] = {"libvulkan.so.1"};
#endif

static const char *reason_of(VkResult result) {
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "out of device memory";
    case VK_ERROR_TOO_MANY_OBJECTS: return "out of device memory allocations";
    case VK_ERROR_MEMORY_MAP_FAILED: return "the memory cannot be mapped";
    case VK_ERROR_DEVICE_LOST: return "the device was lost";
    case VK_TIMEOUT: return "the device stopped answering";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver failed to start";
    default: return NULL;
    }
}

bool api_check(VkResult result, const char *what, bough_error *error) {
    if (result == VK_SUCCESS || result == VK_INCOMPLETE) return true;
    bool memory = result == VK_ERROR_OUT_OF_HOST_MEMORY ||
                  result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_TOO_MANY_OBJECTS;
    const char *reason = reason_of(result);
    if (!reason) return FAIL(error, BOUGH_IO, "could not %s: Vulkan error %d", what, result);
    return FAIL(error, memory ? BOUGH_NO_MEMORY : BOUGH_IO, "could not %s: %s", what, reason);
}

/* The library is never closed: drivers leave threads and exit handlers behind. */
static PFN_vkGetInstanceProcAddr open_loader(void) {
    PFN_vkGetInstanceProcAddr find = NULL;
    for (size_t i = 0; !find && i < COUNT_OF(LOADERS); i++) {
        void *library = dlopen(LOADERS[i], RTLD_NOW | RTLD_LOCAL);
        void *symbol = library ? dlsym(library, "vkGetInstanceProcAddr") : NULL;
        memcpy(&find, &symbol, sizeof find);
    }
    return find;
}

static bool offers(PFN_vkGetInstanceProcAddr find, const char *extension) {
    VkExtensionProperties offered[64];
    uint32_t count = COUNT_OF(offered);
    PFN_vkEnumerateInstanceExtensionProperties list =
        (PFN_vkEnumerateInstanceExtensionProperties)find(NULL,
                                                         "vkEnumerateInstanceExtensionProperties");
    if (!list || list(NULL, &count, offered) < 0) return false;
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(offered[i].extensionName, extension) == 0) return true;
    return false;
}

bool api_open(vulkan_api *vk, bough_error *error) {
    *vk = (vulkan_api){0};
    PFN_vkGetInstanceProcAddr find = open_loader();
    if (!find)
        return FAIL(error, BOUGH_NOT_FOUND, "the Vulkan loader (%s) is not installed", LOADERS[0]);
    if (!find(NULL, "vkEnumerateInstanceVersion"))
        return FAIL(error, BOUGH_UNSUPPORTED, "the Vulkan loader is older than version 1.1");
    /* Without this, the loader hides drivers such as MoltenVK. */
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    bool portable = offers(find, portability);
    const VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portable ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo =
            &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Bough",
                                 .apiVersion = VK_API_VERSION_1_2},
        .enabledExtensionCount = portable, .ppEnabledExtensionNames = &portability};
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    VkInstance instance;
    if (!api_check(create(&info, NULL, &instance), "start Vulkan", error)) return false;
    vk->instance = instance;
#define FIND(name) vk->name = (PFN_vk##name)find(instance, "vk" #name);
    EACH_INSTANCE_CALL(FIND)
#undef FIND
    return true;
}

void api_bind_device(vulkan_api *vk, VkDevice device) {
#define FIND(name) vk->name = (PFN_vk##name)vk->GetDeviceProcAddr(device, "vk" #name);
    EACH_DEVICE_CALL(FIND)
#undef FIND
}

void api_close(vulkan_api *vk) {
    if (vk->instance) vk->DestroyInstance(vk->instance, NULL);
    vk->instance = VK_NULL_HANDLE;
}
