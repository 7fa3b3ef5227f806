// Drives cufile_sample_utils.h, in a process of its own for each task so that its globals start afresh.
// The real OpenSSL plays each release, under that release's names and with its symbols.
#include <algorithm>
#include <cerrno>
#include <iomanip>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cufile.h"
#include "wire.h"

static void *open_library(const char *name, int flags);
static void *find_symbol(void *library, const char *name);
static int close_library(void *library);
#define dlopen open_library
#define dlsym find_symbol
#define dlclose close_library
#include "cufile_sample_utils.h"
#undef dlopen
#undef dlsym
#undef dlclose

// As suites/gds/samples/mod.rs has them.
enum Kind : uint64_t { FILE_DIGEST, DEVICE_DIGEST, PRINT, SIZE, OFFSETS, RESULT, STATUS, CUDA_NAME, CHECK };
enum Release : uint64_t { V3, V1_1, V1_0, ABSENT };
enum CryptoFault : uint64_t { SOUND, MISSING, NO_CONTEXT, REFUSES };
enum ReadFault : uint64_t { WHOLE, SHORT, TRUNCATED, FAILING };
struct Library {
    Release release;
    CryptoFault fault;
    char symbol[48];
};
static struct {
    Kind kind;
    uint64_t exists, len, offset, bytes;
    ReadFault fault;
    uint64_t place, has_earlier, overlapped;
    Library earlier, library;
    unsigned char digest[32];
    char cuda_name[64];
} task;

static const uintptr_t DEVICE = 0x700000000000;
static const Library *installed = &task.library;
static std::vector<char> contents;
static int libraries_open;
static ino_t watched_file;
static thread_local bool is_other_digest;

[[noreturn]] static void reply(const std::string &value, bool reads_outside = false)
{
    printf("{\"answer\": {\"value\": %s, \"reads_outside\": %s, \"libraries_open\": %d}}\n", value.c_str(),
           reads_outside ? "true" : "false", reads_outside ? 0 : std::max(libraries_open, 0));
    fflush(stdout);
    _exit(0);
}

static std::string hex(unsigned char byte, int width)
{
    std::ostringstream out;
    out << std::hex << std::setfill('0') << std::setw(width) << +byte;
    return out.str();
}

static std::string text(const std::string &words)
{
    std::string quoted;
    for (unsigned char byte : words)
        quoted += "\\u" + hex(byte, 4);
    return '"' + quoted + '"';
}

static void *open_library(const char *name, int flags)
{
    const std::string endings[] = {".so.3", ".so.1.1", ".so.10", "/"}, wanted = name, &own = endings[installed->release];
    if (wanted.size() < own.size() || wanted.substr(wanted.size() - own.size()) != own)
        return nullptr;
    libraries_open++;
    return dlopen("libssl.so.3", flags);
}

static int close_library(void *library)
{
    libraries_open--;
    return dlclose(library);
}

static long give_nothing()
{
    return 0;
}

static void *find_symbol(void *library, const char *name)
{
    const std::string wanted = name;
    const auto has = [&](const char *part) { return wanted.find(part) != std::string::npos; };
    if ((installed->fault == MISSING && wanted == installed->symbol) ||
        (installed->release == V1_0 && (wanted == "EVP_MD_CTX_new" || wanted == "EVP_MD_CTX_free")))
        return nullptr;
    if ((installed->fault == NO_CONTEXT && wanted == "EVP_MD_CTX_new") ||
        (installed->fault == REFUSES && (has("Init") || has("Update") || has("Final"))))
        return reinterpret_cast<void *>(give_nothing);
    return dlsym(library, name);
}

static void digest_on_another_thread()
{
    std::thread([] {
        unsigned char digest[SHA256_DIGEST_LENGTH];
        is_other_digest = true;
        SHASUM256_DEVICEMEM(reinterpret_cast<char *>(DEVICE), 1, digest, 0);
    }).join();
}

static void before_bytes()
{
    if (std::exchange(task.overlapped, 0))
        digest_on_another_thread();
}

extern "C" cudaError_t cudaMemcpy(void *to, const void *from, size_t len, cudaMemcpyKind kind)
{
    const uint64_t offset = reinterpret_cast<uintptr_t>(from) - DEVICE;
    if (is_other_digest)
        return cudaSuccess;
    before_bytes();
    // A helper that ignored this error could go on for 2^48 chunks.
    if (offset > task.len || len > task.len - offset)
        reply("null", true);
    if (kind != cudaMemcpyDeviceToHost && kind != cudaMemcpyDefault)
        return cudaErrorInvalidValue;
    if (task.fault == FAILING && task.place - offset < len)
        return cudaErrorUnknown;
    memcpy(to, contents.data() + offset, len);
    return cudaSuccess;
}

extern "C" const char *cudaGetErrorName(cudaError_t code)
{
    return code == task.place ? task.cuda_name : "another error";
}

extern "C" CUresult cuGetErrorName(CUresult code, const char **name)
{
    *name = cudaGetErrorName(static_cast<cudaError_t>(code));
    return CUDA_SUCCESS;
}

// The C++ library's streams come here.
extern "C" ssize_t read(int descriptor, void *to, size_t len)
{
    struct stat file;
    if (watched_file && !fstat(descriptor, &file) && file.st_ino == watched_file) {
        const uint64_t position = lseek(descriptor, 0, SEEK_CUR);
        before_bytes();
        if (task.fault == FAILING && position == task.place && position < task.len) {
            errno = EIO;
            return -1;
        }
        if (task.fault == SHORT)
            len = std::min(len, task.place);
        else if (task.fault == TRUNCATED || (task.fault == FAILING && position < task.place))
            len = std::min(len, task.place - std::min(position, task.place));
    }
    return syscall(SYS_read, descriptor, to, len);
}

// What a helper hashes by mistake is then the same in every run.
static void wipe_stack()
{
    char below[256 << 10];
    explicit_bzero(below, sizeof below);
}

static std::string digest()
{
    unsigned char bytes[SHA256_DIGEST_LENGTH] = {};
    std::string path = "/dev/null/missing", printed;
    struct stat file;

    if (task.has_earlier) {
        installed = &task.earlier;
        digest_on_another_thread();
        installed = &task.library;
    }
    if (task.kind == FILE_DIGEST && task.exists) {
        const int descriptor = memfd_create("file", 0);
        if (write(descriptor, contents.data(), task.len) != static_cast<ssize_t>(task.len) || fstat(descriptor, &file))
            abort();
        path = "/proc/self/fd/" + std::to_string(descriptor);
        watched_file = file.st_ino;
    }
    wipe_stack();
    if (task.kind == FILE_DIGEST ? SHASUM256(path.c_str(), bytes, task.bytes)
                                 : SHASUM256_DEVICEMEM(reinterpret_cast<char *>(DEVICE), task.len, bytes, task.offset, task.bytes))
        return "null";
    for (unsigned char byte : bytes)
        printed += hex(byte, 2);
    return text(printed);
}

static std::string file_size()
{
    const int descriptor = memfd_create("file", 0);
    if (task.exists ? ftruncate(descriptor, task.len) : close(descriptor))
        abort();
    const auto size = GetFileSize(descriptor);
    // A helper whose result is signed can report an error.
    return std::is_signed<decltype(size)>::value && static_cast<int64_t>(size) < 0 ? "null" : std::to_string(size);
}

static std::string largest_offset()
{
    Prng random(task.len);
    uint64_t largest = 0;
    for (uint64_t draw = 0; draw < task.bytes; draw++)
        largest = std::max<uint64_t>(largest, random.next_random_offset());
    return std::to_string(largest);
}

static std::string perform(const std::ostringstream &printed)
{
    const auto of_driver = static_cast<CUresult>(task.place);
    const auto of_runtime = static_cast<cudaError_t>(task.place);
    switch (task.kind) {
    case PRINT:
        DumpSHASUM(task.digest);
        return text(printed.str().substr(0, printed.str().find('\n')));
    case SIZE:
        return file_size();
    case OFFSETS:
        return largest_offset();
    case RESULT:
        errno = task.place;
        return text(cuFileGetErrorString(static_cast<ssize_t>(task.offset)));
    case STATUS:
        return text(cuFileGetErrorString(CUfileError_t{static_cast<CUfileOpError>(task.offset), of_driver}));
    case CUDA_NAME:
        return text(task.exists ? GetCuErrorString(of_driver) : GetCudaErrorString(of_runtime));
    case CHECK:
        atexit([] { reply("null"); });
        if (task.exists)
            check_cudadrivercall(of_driver);
        else
            check_cudaruntimecall(of_runtime);
        return "0";
    default:
        return digest();
    }
}

int main()
{
    std::ostringstream printed;
    unsigned char warm[SHA256_DIGEST_LENGTH];
    int status;

    // OpenSSL is loaded and initialised once, and not in each child.
    if (!dlopen("libssl.so.3", RTLD_NOW) || !EVP_Digest("", 0, warm, nullptr, EVP_get_digestbyname("sha256"), nullptr)) {
        fputs("OpenSSL 3 cannot be loaded\n", stderr);
        return 127;
    }
    for (;;) {
        receive(&task, sizeof task);
        while (task.kind <= DEVICE_DIGEST && contents.size() < task.len)
            contents.push_back(static_cast<uint32_t>(contents.size() + 1) * 2654435761u >> 24);
        fflush(stdout);
        const pid_t child = fork();
        if (child == 0) {
            std::cout.rdbuf(printed.rdbuf());
            std::cerr.rdbuf(nullptr);
            reply(perform(printed));
        }
        if (child < 0 || waitpid(child, &status, 0) < 0)
            return 1;
        if (status)
            printf("{\"crashed\": \"%s\"}\n", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exits");
        fflush(stdout);
    }
}
