"""Where a block cannot be recorded, its code still runs and nothing looks like a clean report."""

import pytest

UNRECORDED = """
    import os, nostall
    with nostall.profile() as p:
        print("ran")
    assert not p.recorded
    for ask in (lambda: p.findings, lambda: p.report, lambda: p.tables, lambda: p.save("kept")):
        try:
            ask()
        except nostall.NostallError as error:
            assert str(error) in str(p)
            print(error)
    assert not os.path.exists("kept")
"""


def check_refusal(done, cause):
    [warning] = done.stderr.splitlines()
    assert warning.startswith("nostall: not recording: ")
    assert cause in warning
    reason = warning.removeprefix("nostall: not recording: ")
    assert done.stdout.splitlines() == ["ran", *[f"the block was not recorded: {reason}"] * 4]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"NOSTALL_CUPTI": "/nowhere/libcupti.so"}, "CUPTI"),
        ({"CUDA_INJECTION64_PATH": "/nowhere/libother.so"}, "another profiler"),
        ({"PATH": "/nowhere"}, "libnostall-record.so is missing"),
    ],
)
def test_block_runs_unrecorded(script, env, cause):
    check_refusal(script(UNRECORDED, env=env), cause)


def test_block_runs_unrecorded_while_another_profiler_has_cupti(script):
    subscribe = """
    import ctypes, os
    ignore = ctypes.CFUNCTYPE(None)(lambda: None)
    cupti = ctypes.CDLL(os.environ["NOSTALL_CUPTI"])
    assert cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), ignore, None) == 0"""
    check_refusal(script(subscribe + UNRECORDED), "another profiler")


def test_driver_without_a_gpu_does_not_pass_for_health(script):
    source = """
        import ctypes, nostall
        with nostall.profile() as p:
            assert ctypes.CDLL("libcuda.so.1").cuInit(0) != 0
        try:
            p.findings
        except nostall.NostallError as error:
            print(error)
    """
    shown, *_, raised = script(source, env={"FAKE_CUDA_DEVICES": "0"}).stdout.splitlines()
    assert "No GPU work" in shown
    assert "ran no GPU work" in raised


def test_block_under_nostall_run_leaves_that_recording_whole(script, nostall, report, tmp_path):
    source = f"\n    import fake_work{UNRECORDED}    fake_work.launch()\n"
    source += "    fake_work.cuda.cuCtxSynchronize()\n"
    done = script(source, under=[nostall.path, "run", "-o", "whole.nostall", "--"])
    assert done.stderr.startswith("nostall: not recording: ")
    assert done.stdout.startswith("ran\n")
    assert report(tmp_path / "whole.nostall")["devices"][0]["kernels"] == 1


def test_inner_block_leaves_the_outer_one_whole(script):
    done = script("""
        import nostall
        from fake_work import is_idle, launch
        with nostall.profile(show=False, wait=False) as outer:
            launch(duration_us=4_000_000_000)
            with nostall.profile() as inner:
                print("ran")
            assert not is_idle()
        assert outer.recorded and not inner.recorded
    """)
    [warning] = done.stderr.splitlines()
    assert "already" in warning
    assert done.stdout == "ran\n"


def test_results_come_only_after_the_block_and_a_profile_serves_once(script):
    done = script("""
        import nostall, fake_work
        def complain(action):
            try:
                action()
            except nostall.NostallError as error:
                print(error)
        p = nostall.profile(show=False)
        complain(lambda: p.findings)
        with p:
            complain(lambda: p.findings)
        complain(p.__enter__)
    """)
    before, during, again = done.stdout.splitlines()
    assert "nothing is recorded yet" in before
    assert "still being recorded" in during
    assert "call nostall.profile() again" in again


def test_lost_captures_do_not_hide_the_blocks_exception(script):
    done = script("""
        import os, pathlib, shutil, nostall, fake_work
        try:
            with nostall.profile() as p:
                shutil.rmtree(next(pathlib.Path(os.environ["TMPDIR"]).glob("*/captures")))
                raise ValueError
        except ValueError:
            print(p.recorded)
    """)
    [warning] = done.stderr.splitlines()
    assert warning.startswith("nostall: the block has no diagnosis: ")
    assert done.stdout == "False\n"
