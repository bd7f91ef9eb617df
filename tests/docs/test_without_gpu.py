"""The manual's snippets, as far as a machine with no GPU can take them, and the output shown."""

import ast
import re
import shlex

import cases_on_gpu
import cases_without_gpu
import pytest
from pages import BLOCKS, ROOT, block_named, marked
from sandbox import Case, program_of, require


def each(blocks):
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.place)


@pytest.fixture
def on_stand_ins(sandbox, build, fake_gpu):
    """on_stand_ins(block, case) checks it on the fake driver, or on the one that moves bytes."""

    def check(block, case):
        sandbox.env |= fake_gpu | {"STANDIN_LIBRARIES": str(build / "fake" / "site-packages")}
        if case.stand_ins:
            sandbox.prepend("PYTHONPATH", ROOT / "tests" / case.stand_ins)
        if case.moves_bytes:
            if not (build / "gather_kernel.fatbin").exists():
                pytest.skip("this build has no kernels")
            sandbox.prepend("LD_LIBRARY_PATH", build / "host-driver")
            sandbox.libraries = [build / "host-driver" / "libcuda.so.1"]
        sandbox.check(block, case)

    return check


def test_every_block_is_run_or_says_why_not():
    assert [block.place for block in marked(None) if block.language != "sh"] == []
    assert {block.mark for block in BLOCKS} == {None, "case", "output", "not run"}
    names = [block.argument for block in marked("case")]
    assert sorted(names) == sorted(cases_on_gpu.CASES.keys() | cases_without_gpu.CASES.keys())


@each([block for block in marked(None) if block.language == "sh"])
def test_commands(block, on_stand_ins):
    on_stand_ins(block, Case())


@pytest.mark.parametrize("name", cases_without_gpu.CASES)
def test_snippet(name, on_stand_ins):
    on_stand_ins(block_named(name), cases_without_gpu.CASES[name])


@each(marked("output"))
def test_shown_output_is_real(block, nostall):
    printed = nostall(*shlex.split(block.argument), cwd=ROOT).stdout
    # Whole lines, in their order. Only a blank line may stand for others.
    paragraphs = map(re.escape, block.text.rstrip("\n").split("\n\n"))
    assert block.text.strip()
    assert re.search("^" + r"\n(.*\n)+?".join(paragraphs) + "$", printed, re.M), printed


def programs_for_a_gpu(language):
    blocks = {name: block_named(name) for name in cases_on_gpu.CASES}
    return {
        name: program_of(block, cases_on_gpu.CASES[name])
        for name, block in blocks.items()
        if block.language == language
    }


@pytest.mark.parametrize("name", programs_for_a_gpu("python"))
def test_python_for_a_gpu_parses(name):
    assert ast.parse(programs_for_a_gpu("python")[name]).body


@pytest.mark.parametrize("language", ["cpp", "cuda"])
def test_cpp_for_a_gpu_compiles(language, sandbox):
    """All go into one file, since it is the headers that take the time."""
    programs = programs_for_a_gpu(language)
    for name in programs:
        require(cases_on_gpu.CASES[name].needs)
    includes = re.findall("#include .*\n", "".join(programs.values()))
    spaces = [f"namespace {name} {{\n{program}\n}}\n" for name, program in programs.items()]
    assert spaces
    sandbox.compile(language, "".join(includes + spaces), link=False)
