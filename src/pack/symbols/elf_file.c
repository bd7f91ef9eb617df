// Maps an ELF file and reads its sections, checking every offset against the file's size.
#include "pack/symbols/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"

#define DEBUG_FOLDER "/usr/lib/debug"

// NULL unless all of it is inside the file, and aligned.
static const void *part_at(const elf_file *file, uint64_t offset, uint64_t size, size_t alignment) {
    bool inside = offset <= file->size_bytes && size <= file->size_bytes - offset;
    return file->bytes && inside && offset % alignment == 0 ? file->bytes + offset : NULL;
}

static const void *contents(const elf_file *file, const Elf64_Shdr *section, size_t alignment) {
    if (section->sh_type == SHT_NOBITS) return NULL;
    return part_at(file, section->sh_offset, section->sh_size, alignment);
}

// NULL unless it ends inside its section.
static const char *string_at(const elf_file *file, size_t section, uint64_t offset) {
    if (section >= file->section_count) return NULL;
    const char *strings = contents(file, &file->sections[section], 1);
    uint64_t size = file->sections[section].sh_size;
    if (!strings || offset >= size || !memchr(strings + offset, 0, size - offset)) return NULL;
    return strings + offset;
}

static const Elf64_Shdr *section_named(const elf_file *file, const char *wanted) {
    for (size_t i = 0; i < file->section_count; i++) {
        const char *name = string_at(file, file->names_section, file->sections[i].sh_name);
        if (name && !strcmp(name, wanted) && contents(file, &file->sections[i], 1))
            return &file->sections[i];
    }
    return NULL;
}

static bool find_sections(elf_file *file) {
    const Elf64_Ehdr *header = part_at(file, 0, sizeof *header, 1);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    file->section_count = header->e_shnum;
    file->names_section = header->e_shstrndx;
    file->sections = part_at(file, header->e_shoff, file->section_count * sizeof(Elf64_Shdr),
                             alignof(Elf64_Shdr));
    return file->sections;
}

status elf_open(const char *path, elf_file *file) {
    *file = (elf_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // it may be a pipe by now
    if (descriptor < 0) return FAIL(STATUS_IO, "cannot open %s: %s", path, strerror(errno));
    struct stat facts;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode))
        bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes != MAP_FAILED) {
        *file = (elf_file){.bytes = bytes, .size_bytes = (size_t)facts.st_size};
        if (find_sections(file)) return STATUS_OK;
    }
    elf_close(file);
    return FAIL(STATUS_BAD_INPUT, "%s is not a 64-bit ELF file", path);
}

void elf_close(elf_file *file) {
    if (file->bytes) munmap((void *)file->bytes, file->size_bytes);
    *file = (elf_file){0};
}

build_id elf_build_id(const elf_file *file) {
    build_id id = {0};
    for (size_t i = 0; i < file->section_count && !id.size; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        const void *notes = section->sh_type == SHT_NOTE ? contents(file, section, 1) : NULL;
        if (notes) id = build_id_in_notes(notes, section->sh_size, section->sh_addralign);
    }
    return id;
}

bool elf_has_lines(const elf_file *file) {
    return section_named(file, ".debug_line") || section_named(file, ".zdebug_line");
}

static bool open_if_built_as(build_id id, const char *path, elf_file *debug) {
    if (elf_open(path, debug) != STATUS_OK) return false;
    build_id its = elf_build_id(debug);
    if (its.size == id.size && !memcmp(its.bytes, id.bytes, id.size) && elf_has_lines(debug))
        return true;
    elf_close(debug);
    return false;
}

// The places are those that GDB searches: by build id, then by the name in .gnu_debuglink.
bool elf_open_debug_file(const elf_file *file, const char *path, elf_file *debug,
                         char debug_path[PATH_MAX]) {
    build_id id = elf_build_id(file);
    char hex[129];
    if (!id.size || id.size > sizeof hex / 2) return false;
    for (size_t i = 0; i < id.size; i++) snprintf(hex + 2 * i, 3, "%02x", id.bytes[i]);
    snprintf(debug_path, PATH_MAX, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", hex, hex + 2);
    if (open_if_built_as(id, debug_path, debug)) return true;

    const Elf64_Shdr *link = section_named(file, ".gnu_debuglink");
    const char *name = link ? string_at(file, (size_t)(link - file->sections), 0) : NULL;
    const char *slash = strrchr(path, '/');
    int folder_bytes = slash ? (int)(slash + 1 - path) : 0;
    static const struct {
        const char *before, *after; // the module's folder
    } PLACES[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    for (size_t i = 0; name && i < COUNT_OF(PLACES); i++) {
        int size = snprintf(debug_path, PATH_MAX, "%s%.*s%s%s", PLACES[i].before, folder_bytes,
                            path, PLACES[i].after, name);
        if (size < PATH_MAX && open_if_built_as(id, debug_path, debug)) return true;
    }
    return false;
}

static size_t first_at_or_after(const elf_function *functions, size_t count, uint64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (functions[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The tightest symbol wins, and among aliases an exported one.
static bool is_better(const elf_function *offered, const elf_function *held) {
    if (!held->name) return true;
    if (offered->size_bytes != held->size_bytes) return offered->size_bytes < held->size_bytes;
    return offered->is_global && !held->is_global;
}

// There are far more symbols than addresses, so each symbol searches the addresses. Names are read
// only on a match, which leaves most of a huge string table on disk.
static void scan_symbols(const elf_file *file, const Elf64_Shdr *table, elf_function *functions,
                         size_t count) {
    const Elf64_Sym *symbols = contents(file, table, alignof(Elf64_Sym));
    for (size_t i = 0; symbols && i < table->sh_size / sizeof *symbols; i++) {
        const Elf64_Sym *symbol = &symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) continue;
        for (size_t at = first_at_or_after(functions, count, symbol->st_value);
             at < count && functions[at].address - symbol->st_value < symbol->st_size; at++) {
            elf_function offered = {functions[at].address,
                                    string_at(file, table->sh_link, symbol->st_name),
                                    symbol->st_size, ELF64_ST_BIND(symbol->st_info) != STB_LOCAL};
            if (offered.name && *offered.name && is_better(&offered, &functions[at]))
                functions[at] = offered;
        }
    }
}

void elf_name_functions(const elf_file *file, elf_function *functions, size_t count) {
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_type == SHT_SYMTAB || file->sections[i].sh_type == SHT_DYNSYM)
            scan_symbols(file, &file->sections[i], functions, count);
}

int elf_copy_without_symbols(const elf_file *file) {
    int copy = memfd_create("nostall-lines", MFD_CLOEXEC);
    bool written =
        copy >= 0 && write(copy, file->bytes, file->size_bytes) == (ssize_t)file->size_bytes;
    for (size_t i = 0; i < file->section_count && written; i++) {
        Elf64_Shdr section = file->sections[i];
        if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
        section.sh_size = sizeof(Elf64_Sym); // the null symbol alone
        section.sh_info = 1;
        off_t offset = (const uint8_t *)&file->sections[i] - file->bytes;
        written = pwrite(copy, &section, sizeof section, offset) == sizeof section;
    }
    if (!written && copy >= 0) close(copy);
    return written ? copy : -1;
}
