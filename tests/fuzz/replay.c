/* Runs a fuzz target on the files that are named, as libFuzzer does, but with any compiler. */
#include "fuzz.h"

#define INPUT_MAX (64 * SA2A_KIB)

static bool replay(const char *path)
{
    static uint8_t bytes[INPUT_MAX];
    FILE *file = fopen(path, "rb");
    if (file == NULL) {
        perror(path);
        return false;
    }
    size_t size = fread(bytes, 1, sizeof(bytes), file);
    bool whole = feof(file);
    fclose(file);
    fprintf(stderr, "%s %s\n", whole ? "running" : "cannot read all of", path);
    return whole && LLVMFuzzerTestOneInput(bytes, size) == 0;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s FILE...\n", argv[0]);
        return 2;
    }
    for (int i = 1; i < argc; i++) {
        if (!replay(argv[i]))
            return 1;
    }
    return 0;
}
