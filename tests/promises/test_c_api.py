"""What C programs are compiled against: prototypes, struct layouts and constants."""

import re
import subprocess
from pathlib import Path

import pytest
from pycparser import c_ast, c_generator, c_parser

ROOT = Path(__file__).parents[2]
# pycparser reads standard C only, so the system's headers are replaced by the names that they give.
SYSTEM_TYPES = (
    "typedef int bool, size_t, FILE, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t;"
)
# The enums whose numbers are in profiles.
STORED = {
    "base/kinds.h": "block_source call_flag call_kind memory_kind overhead_kind pool_layer "
    "process_flag stream_kind work_kind",
    "profile/profile.h": "alignment_kind block_fate counter_kind range_kind run_lack tool_kind",
    "profile/schema.h": "column_encoding",
}


def preprocess(source, *flags):
    return subprocess.check_output(["cc", "-E", "-P", *flags, "-"], input=source, text=True)


def walk(node):
    yield node
    for child in node:
        yield from walk(child)


def spelling(kind):
    """A type as C writes it, without the names of parameters, which no caller depends on."""
    for node in walk(kind):
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
    return c_generator.CGenerator().visit(c_ast.Typename(None, [], None, kind))


def constants(names, prefix=""):
    """The internal enums end with a count, which grows with them."""
    kept = [name for name in names if name.startswith("NOSTALL_") or not name.endswith("_COUNT")]
    return {f"{prefix}{name} = {{}}": [name] for name in kept}


def declared_in(headers):
    """Gives lines with a {} for each C expression in their list, and the structs that may grow."""
    source = "".join(re.sub(r"#(include|pragma) .*", "", path.read_text()) for path in headers)
    code = preprocess(source, "-D__attribute__(x)=")
    lines = constants(re.findall(r"^#define (NOSTALL_\w+) [(\d-]", source, re.M))
    growing = set()
    for node in c_parser.CParser().parse(SYSTEM_TYPES + code).ext:
        name, inner = node.name, getattr(node.type, "type", None)
        if name and name in re.findall(r"\w+", SYSTEM_TYPES):
            continue
        enum = inner if name else node.type
        if isinstance(enum, c_ast.Enum):
            lines |= constants([value.name for value in enum.values], f"{name or 'enum'}: ")
            if name:
                lines[f"{name}: {{}} bytes"] = [f"sizeof({name})"]
        elif isinstance(inner, c_ast.Struct) and inner.decls:
            lines[f"{name}: {{}} bytes"] = [f"sizeof({name})"]
            for field in inner.decls:
                line = f"{name}.{field.name}: at {{}}, {spelling(field.type)}"
                lines[line] = [f"offsetof({name}, {field.name})"]
            if inner.decls[0].name == "struct_bytes":
                growing.add(name)
        else:
            lines[f"{name}: {spelling(node.type)}"] = []
    return lines, growing


def evaluate(lines, headers, folder):
    """Has the compiler fill in the lines."""
    includes = "".join(f'#include "{header}"\n' for header in ["stddef.h", "stdio.h", *headers])
    calls = "".join(
        'printf("{}\\n"{});\n'.format(
            line.replace("{}", "%lld"), "".join(f", (long long)({value})" for value in values)
        )
        for line, values in lines.items()
    )
    source, program = folder / "facts.c", folder / "facts"
    source.write_text(f"{includes}int main(void) {{\n{calls}}}\n")
    search = [f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"]
    subprocess.run(["cc", "-D_GNU_SOURCE", *search, source, "-o", program], check=True)
    return set(subprocess.check_output([program], text=True).splitlines())


def api_of(headers, folder):
    """Gives what `keeps` takes. A struct that may grow keeps each size at which a field starts."""
    lines, growing = declared_in(headers)
    facts = evaluate(lines, headers, folder)
    fields = re.findall(r"^(\w+)\.\w+: at (\d+),", "\n".join(facts), re.M)
    return facts, {f"{name}: {offset} bytes" for name, offset in fields if name in growing}


def public_headers(folder):
    """Each comes after those that it includes, since they are parsed as one text."""
    first = [folder / "status.h", folder / "memory.h"]
    return first + sorted(set(folder.glob("*.h")) - set(first))


def test_public_headers(keeps, tmp_path):
    keeps("c-api", *api_of(public_headers(ROOT / "include/nostall"), tmp_path))


def test_what_any_libnostall_tells_any_recorder(keeps, tmp_path):
    keeps("pool-events", *api_of([ROOT / "src/base/pool_events.h"], tmp_path))


def test_numbers_that_profiles_store(keeps, tmp_path):
    lines = {}
    for header, enums in STORED.items():
        source = re.sub(r"//.*", "", (ROOT / "src" / header).read_text())
        for enum in enums.split():
            [values] = re.findall(rf"enum {{([^}}]*)}} {enum};", source)
            lines |= constants(re.findall(r"\b[A-Z]\w+", values), f"{enum}: ")
    keeps("profile-numbers", evaluate(lines, STORED, tmp_path))


def test_the_bridge_to_rmm(keeps):
    """Its templates have no binary form, so these are its declarations as they are written."""
    source = (ROOT / "include/nostall/rmm.hpp").read_text()
    source = re.sub(r"(?s)namespace detail {.*?} // namespace detail| private:.*?\n};", "", source)
    source = re.sub(r"//.*|#.*|namespace nostall {|public:", "", source)
    source = re.sub(r"(class \w+) {", r"\1;", source)
    count = 1
    while count:  # Bodies go, from the inside out.
        source, count = re.subn(r"{[^{}]*}", ";", source)
    # What follows a constructor's colon is a part of its body.
    declarations = (" ".join(part.split()).partition(" : ")[0] for part in source.split(";"))
    keeps("rmm-bridge", set(declarations) - {"", "}"})


@pytest.mark.parametrize(
    ("old", "new", "is_compatible"),
    [
        ("size_t keep_bytes);\n\n// Makes", "int keep_bytes);\n\n// Makes", False),
        ("size_t keep_bytes);\n\n// Makes", "size_t kept_bytes);\n\n// Makes", True),
        ("    bool legacy_ipc;\n", "    int first;\n    bool legacy_ipc;\n", False),
        ("    bool legacy_ipc;\n", "    bool legacy_ipc;\n    size_t last;\n", True),
        ("    size_t frame_count;\n", "    size_t frame_count, last;\n", False),
        ("    NOSTALL_ROLE_HOST,\n", "    NOSTALL_ROLE_NEW,\n    NOSTALL_ROLE_HOST,\n", False),
        ("} nostall_role;", "    NOSTALL_ROLE_NEW,\n} nostall_role;", True),
    ],
)
def test_which_changes_to_a_header_break_a_promise(tmp_path, old, new, is_compatible):
    status, memory = public_headers(ROOT / "include/nostall")[:2]
    before, _ = api_of([status, memory], tmp_path)
    assert memory.read_text().count(old) == 1
    changed = tmp_path / "memory.h"
    changed.write_text(memory.read_text().replace(old, new))
    after, implied = api_of([status, changed], tmp_path)
    assert (before <= after | implied) == is_compatible
