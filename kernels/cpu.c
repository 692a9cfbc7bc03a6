/* Asks the CPU and the system for their instruction sets, and keeps the verdicts on those that
 * check themselves. */
#include "kernels/cpu.h"

#include "base/size.h"

#include <pthread.h>
#include <stdio.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

__attribute__((unused)) static cpu_flags flag_if(unsigned long word, unsigned long bits,
                                                 cpu_flags flag)
{
    return (word & bits) == bits ? flag : 0;
}

#define BIT(number) (1UL << (number))

#if defined(__x86_64__)
typedef struct cpuid_leaf {
    unsigned a, b, c, d;
} cpuid_leaf;

/* Zeros if the CPU has no such leaf. */
static cpuid_leaf cpuid(unsigned number, unsigned part)
{
    cpuid_leaf leaf = {0};
    __get_cpuid_count(number, part, &leaf.a, &leaf.b, &leaf.c, &leaf.d);
    return leaf;
}

static cpu_flags detect(void)
{
    const unsigned long fma_xsave_avx = BIT(12) | BIT(27) | BIT(28);
    if (!flag_if(cpuid(1, 0).c, fma_xsave_avx, 1))
        return 0;
    /* The registers that the system saves when it switches threads. */
    const unsigned long ymm = 0x6, zmm = 0xe6, tiles = BIT(17) | BIT(18);
    unsigned saved, high;
    __asm__("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    cpuid_leaf extended = cpuid(7, 0), later = extended.a >= 1 ? cpuid(7, 1) : (cpuid_leaf){0};

    cpu_flags flags = flag_if(saved, ymm, flag_if(extended.b, BIT(5), CPU_AVX2));
    if (!flags)
        return 0;
    flags |= flag_if(later.a, BIT(4), CPU_AVX_VNNI);
    flags |= flag_if(saved, zmm, flag_if(extended.b, BIT(16), CPU_AVX512F));
    if (!(flags & CPU_AVX512F) || !flag_if(extended.b, BIT(17) | BIT(30) | BIT(31), 1))
        return flags;
    flags |= CPU_AVX512 | flag_if(extended.c, BIT(11), CPU_AVX512_VNNI);
    flags |= flag_if(extended.c, BIT(1), CPU_AVX512_VBMI);
    bool is_amd = cpuid(0, 0).b == signature_AMD_ebx;
    flags |= flag_if(later.a, BIT(5), CPU_AVX512_BF16 | (is_amd ? CPU_FAST_BF16 : 0));
    return flags | flag_if(saved, tiles,
                           flag_if(extended.d, BIT(24) | BIT(25), CPU_AMX_INT8) |
                               flag_if(extended.d, BIT(24) | BIT(22), CPU_AMX_BF16));
}
#elif defined(__aarch64__) && defined(__linux__)
/* The bits are those of the kernel's asm/hwcap.h, which older C libraries lack. */
static cpu_flags detect(void)
{
    unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return CPU_NEON | flag_if(first, BIT(20), CPU_NEON_DOT) |
           flag_if(first, BIT(9) | BIT(10), CPU_NEON_FP16) |
           flag_if(second, BIT(13), CPU_NEON_I8MM) | flag_if(second, BIT(14), CPU_NEON_BF16);
}
#elif defined(__aarch64__) && defined(__APPLE__)
__attribute__((unused)) static cpu_flags flag_if_named(const char *name, cpu_flags flag)
{
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value ? flag : 0;
}

static cpu_flags detect(void)
{
    return CPU_NEON | flag_if_named("hw.optional.arm.FEAT_DotProd", CPU_NEON_DOT) |
           flag_if_named("hw.optional.arm.FEAT_FP16", CPU_NEON_FP16) |
           flag_if_named("hw.optional.arm.FEAT_I8MM", CPU_NEON_I8MM) |
           flag_if_named("hw.optional.arm.FEAT_BF16", CPU_NEON_BF16);
}
#elif defined(__arm__) && defined(__linux__)
static cpu_flags detect(void)
{
    const unsigned long neon_vfpv4 = BIT(12) | BIT(16);
    const unsigned long dot = BIT(24); /* Linux tells 32-bit programs since version 6.2 */
    unsigned long word = getauxval(AT_HWCAP);
    return flag_if(word, neon_vfpv4, CPU_NEON | flag_if(word, dot, CPU_NEON_DOT));
}
#else
static cpu_flags detect(void)
{
#ifdef __aarch64__
    return CPU_NEON;
#else
    return 0;
#endif
}
#endif

static cpu_flags detected;
static pthread_once_t detected_once = PTHREAD_ONCE_INIT;

static void detect_once(void)
{
    detected = detect();
}

cpu_flags cpu_detect(void)
{
    pthread_once(&detected_once, detect_once);
    return detected;
}

/* Linux lets a process use the tiles only once it has asked, and may refuse. */
static bool request_tiles(void)
{
#if defined(__x86_64__) && defined(__linux__)
    const long request_permission = 0x1023, tile_data = 18;
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
    return false;
#endif
}

static const char *feature_name(cpu_flags feature)
{
    static const struct {
        cpu_flags flag;
        const char *name;
    } names[] = {
        {CPU_AVX_VNNI, "AVX-VNNI"},        {CPU_AVX512_VNNI, "AVX-512 VNNI"},
        {CPU_AVX512_BF16, "AVX-512 BF16"}, {CPU_FAST_BF16, "AVX-512 BF16"},
        {CPU_AMX_INT8, "AMX int8"},        {CPU_AMX_BF16, "AMX bfloat16"},
        {CPU_NEON_DOT, "ARM dot product"}, {CPU_NEON_FP16, "ARM float16"},
        {CPU_NEON_I8MM, "ARM i8mm"},       {CPU_NEON_BF16, "ARM bfloat16"},
        {CPU_AVX512_VBMI, "AVX-512 VBMI"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].flag == feature)
            return names[i].name;
    return "vector";
}

enum {
    FLAG_BITS = 32,
    WARNING_ROOM = 128
};

static pthread_mutex_t verdict_lock = PTHREAD_MUTEX_INITIALIZER;
static cpu_flags tried, failed;
static char warnings[FLAG_BITS][WARNING_ROOM];

bool cpu_verify(cpu_flags feature, bool (*agrees)(void))
{
    pthread_mutex_lock(&verdict_lock);
    if (!(tried & feature)) {
        tried |= feature;
        bool refused = feature & (CPU_AMX_INT8 | CPU_AMX_BF16) && !request_tiles();
        if (refused || !agrees()) {
            failed |= feature;
            snprintf(warnings[__builtin_ctz(feature)], WARNING_ROOM,
                     "the %s kernels %s, so the next level is used", feature_name(feature),
                     refused ? "need tile registers that the system refuses"
                             : "do not agree with the plain ones on this CPU");
        }
    }
    bool usable = !(failed & feature);
    pthread_mutex_unlock(&verdict_lock);
    return usable;
}

const char *cpu_next_warning(cpu_flags *told)
{
    pthread_mutex_lock(&verdict_lock);
    cpu_flags untold = failed & ~*told;
    pthread_mutex_unlock(&verdict_lock);
    if (!untold)
        return NULL;
    int bit = __builtin_ctz(untold);
    *told |= (cpu_flags)1 << bit;
    return warnings[bit];
}
