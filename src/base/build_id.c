// Walks ELF notes: each is a header, a padded name and padded contents.
#include "base/build_id.h"

#include <elf.h>
#include <string.h>

build_id build_id_in_notes(const void *notes, size_t size_bytes, size_t alignment) {
    const uint8_t *bytes = notes;
    size_t padding = alignment == 8 ? 7 : 3;
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= size_bytes;) {
        memcpy(&note, bytes + at, sizeof note);
        size_t name = at + sizeof note, contents = (name + note.n_namesz + padding) & ~padding;
        if (contents + note.n_descsz > size_bytes) break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            !memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU))
            return (build_id){bytes + contents, note.n_descsz};
        at = (contents + note.n_descsz + padding) & ~padding;
    }
    return (build_id){0};
}
