/*
 * Loads a file into device memory in one of three ways, and writes it from there to another file.
 * It survives every fault that can be survived, unless it is told to make a mistake.
 *
 *     transfer calls|stream|batch INPUT OUTPUT [MISTAKE]
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cuda_runtime.h>
#include <cufile.h>

enum { PIECES = 3 };
static const char *mistake = "";

static bool makes(const char *name)
{
    return !strcmp(mistake, name);
}

/* A failed transfer gives -1 with a POSIX error or a cuFile code in errno, or a negated cuFile code. */
static bool has_failed(ssize_t result)
{
    int code = result == -1 ? errno : (int)-result;

    if (makes("only-minus-one") ? result != -1 : result > 0)
        return false;
    fprintf(stderr, "%s\n", IS_CUFILE_ERR(code) && !makes("strerror") ? CUFILE_ERRSTR(code) : strerror(code));
    return true;
}

static bool by_calls(CUfileHandle_t file, void *buffer, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t result = cuFileRead(file, buffer, len - done, done, done);
        if (has_failed(result))
            return false;
        done += makes("one-read") ? len : (size_t)result;
    }
    return true;
}

static bool by_stream(CUfileHandle_t file, void *buffer, size_t len)
{
    static ssize_t result;
    static size_t left;
    static off_t done, no_offset;
    cudaStream_t stream;

    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking))
        return false;
    for (left = len; left > 0; left -= result, done += result) {
        if (cuFileReadAsync(file, (char *)buffer + done, &left, &done, &no_offset, &result, stream).err)
            break;
        if (makes("no-wait"))
            return true;
        if (cudaStreamSynchronize(stream) || has_failed(result))
            break;
    }
    cudaStreamDestroy(stream);
    return left == 0;
}

static bool by_batch(CUfileHandle_t file, void *buffer, size_t len)
{
    CUfileIOParams_t entries[PIECES];
    CUfileBatchHandle_t batch = NULL;
    unsigned pending = PIECES, seen = 0;
    bool is_well = !cuFileBatchIOSetUp(&batch, makes("large-batch") ? 256 : PIECES).err || makes("large-batch");

    for (size_t piece = 0; piece < PIECES; piece++) {
        off_t start = len * piece / PIECES;
        entries[piece] = (CUfileIOParams_t){.mode = CUFILE_BATCH, .fh = file, .opcode = CUFILE_READ};
        entries[piece].cookie = &entries[piece];
        entries[piece].u.batch.devPtr_base = buffer;
        entries[piece].u.batch.file_offset = entries[piece].u.batch.devPtr_offset = start;
        entries[piece].u.batch.size = len * (piece + 1) / PIECES - start;
    }
    is_well = is_well && !cuFileBatchIOSubmit(batch, PIECES, entries, 0).err;
    for (; is_well && pending > 0; seen++) {
        CUfileIOEvents_t event;
        unsigned count = 1;

        if (!(is_well = !cuFileBatchIOGetStatus(batch, 1, &count, &event, NULL).err && count == 1))
            break;
        CUfileIOParams_t *entry = makes("in-order") && seen < PIECES ? &entries[seen] : event.cookie;
        if (makes("any-event") || (event.status == CUFILE_COMPLETE && event.ret == entry->u.batch.size)) {
            pending--;
        } else if ((is_well = event.status == CUFILE_COMPLETE && event.ret > 0)) {
            entry->u.batch.file_offset = entry->u.batch.devPtr_offset += event.ret;
            entry->u.batch.size -= event.ret;
            is_well = !cuFileBatchIOSubmit(batch, 1, entry, 0).err;
        }
    }
    cuFileBatchIODestroy(batch);
    return is_well;
}

static bool save(const char *path, const void *buffer, size_t len)
{
    char *bytes = calloc(len, 1);
    FILE *out = fopen(path, "wb");
    bool is_copied = bytes && (!cudaMemcpy(bytes, buffer, len, cudaMemcpyDeviceToHost) || makes("unchecked-copy"));
    bool is_written = is_copied && out && fwrite(bytes, 1, len, out) == len;

    free(bytes);
    return out && !fclose(out) && is_written;
}

int main(int count, char **words)
{
    CUfileDescr_t descriptor = {.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD};
    CUfileHandle_t file;
    struct stat facts;
    void *buffer;

    if (count < 4 || (descriptor.handle.fd = open(words[2], O_RDONLY)) < 0 || fstat(descriptor.handle.fd, &facts))
        return 2;
    mistake = count > 4 ? words[4] : "";
    if (cuFileDriverOpen().err)
        return makes("no-driver-is-fine") ? 0 : 1;
    if ((cudaMalloc(&buffer, facts.st_size) && !makes("unchecked-malloc")) ||
        (cuFileHandleRegister(&file, &descriptor).err && !makes("unchecked-register")))
        return 1;
    /* An unregistered buffer is only slower. */
    bool is_registered = !cuFileBufRegister(buffer, facts.st_size, 0).err;
    bool is_well = (!strcmp(words[1], "calls")    ? by_calls
                    : !strcmp(words[1], "stream") ? by_stream
                                                  : by_batch)(file, buffer, facts.st_size) &&
                   save(words[3], buffer, facts.st_size);

    if (is_registered)
        cuFileBufDeregister(buffer);
    if (is_registered || !makes("leak-if-unregistered"))
        cudaFree(buffer);
    cuFileHandleDeregister(file);
    cuFileDriverClose();
    return !is_well;
}
