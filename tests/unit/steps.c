// Finding the repeating step in the loops that real programs have.
#include "analysis/measure/steps.h"

#include "base/numbers.h"
#include "unit/support/sketch.h"

// Each launch takes this long, so a step's length says how many it has.
#define LAUNCH_NS (100 * MICROSECOND_NS)

enum { SET_UP = 1, LOAD = 100, LAYER = 110, UPDATE = 120, LOG = 140, VALIDATE = 150, LINES = 400 };

typedef struct {
    profile p;
    int64_t now_ns;
    uint32_t thread;
    step_table steps;
} program;

// Launches once from each of `count` lines.
static void launch(program *g, uint32_t first_line, uint32_t count) {
    for (uint32_t line = first_line; line < first_line + count; line++) {
        call_row call = {g->now_ns,           g->now_ns + LAUNCH_NS / 10,
                         .thread = g->thread, .stack = line,
                         .stream = 1,         .kind = CALL_LAUNCH};
        work_row work = {call.end_ns, g->now_ns += LAUNCH_NS, .stream = 1, .kernel = 1};
        work.call = SKETCH_ROW(&g->p.calls, call);
        sketch_require(vec_push(&g->p.work, work));
    }
}

// Five launches, and three for each layer.
static void train(program *g, int layers) {
    launch(g, LOAD, 2);
    for (int i = 0; i < layers; i++) launch(g, LAYER, 3);
    launch(g, UPDATE, 3);
}

static void find(program *g, int64_t from_ns) {
    sketch_finish(&g->p, g->now_ns);
    wait_table waits = {0};
    site_table sites = {0};
    interval window = {from_ns, g->now_ns};
    CHECK_OK(waits_measure(&waits, &g->p));
    CHECK_OK(sites_build(&sites, &g->p));
    CHECK_OK(steps_find(&g->steps, &g->p, &sites, &waits, &(interval_set){&window, 1, 1}));
    waits_free(&waits);
    sites_free(&sites);
}

static void check_steps(const program *g, size_t count) {
    CHECK_EQ(g->steps.starts.count, count);
    for (size_t i = 0; i < count; i++) CHECK_EQ(g->p.calls.at[g->steps.starts.at[i]].stack, LOAD);
}

static void test_layers_are_not_steps(program *g) {
    launch(g, SET_UP, 30);
    for (int step = 0; step < 20; step++) train(g, 12);
    launch(g, VALIDATE, 10);
    find(g, 0);
    check_steps(g, 20);
    CHECK_EQ(g->steps.step_ns, 41 * LAUNCH_NS);
    CHECK_EQ(g->steps.steady.start_ns, 30 * LAUNCH_NS);
    CHECK_EQ(g->steps.steady.end_ns, g->now_ns - 10 * LAUNCH_NS);
}

static void test_epochs_are_not_steps(program *g) {
    for (int epoch = 0; epoch < 12; epoch++) {
        launch(g, SET_UP, 1);
        for (int step = 0; step < 25; step++) train(g, 4);
    }
    find(g, 0);
    check_steps(g, 300);
}

static void test_logging_is_not_a_step(program *g) {
    for (int step = 0; step < 200; step++) {
        train(g, 4);
        if (step % 10 == 0) launch(g, LOG, 1);
    }
    find(g, 0);
    check_steps(g, 200);
}

static void test_warm_up_is_left_out(program *g) {
    for (int step = 0; step < 30; step++) {
        train(g, 4);
        if (step >= 2) continue;
        call_row load = {g->now_ns, g->now_ns + SECOND_NS, .thread = 1, .kind = CALL_LOAD};
        sketch_require(vec_push(&g->p.calls, load));
        g->now_ns = load.end_ns;
    }
    find(g, 0);
    check_steps(g, 28);
    CHECK_EQ(g->steps.step_ns, 17 * LAUNCH_NS);
    CHECK_EQ(g->steps.compile_ns, 2 * SECOND_NS);
}

static void test_backward_on_another_thread(program *g) {
    for (int step = 0; step < 20; step++) {
        train(g, 6);
        g->thread = 2;
        launch(g, VALIDATE, 1);
        for (int layer = 0; layer < 6; layer++) launch(g, LAYER, 3);
        g->thread = 1;
    }
    find(g, 0);
    check_steps(g, 20);
    CHECK_EQ(g->steps.step_ns, 42 * LAUNCH_NS);
}

static void refresh_in_background(program *g) {
    uint32_t thread = g->thread;
    g->thread = 2;
    launch(g, LOG, 6);
    g->thread = thread;
}

static void test_work_on_a_timer_is_not_the_loop(program *g) {
    for (int request = 0; request < 200; request++) {
        train(g, 2);
        if (request % 13 == 0) refresh_in_background(g);
    }
    find(g, 0);
    check_steps(g, 200);
}

static void test_even_if_no_request_is_like_the_last(program *g) {
    for (int request = 0; request < 200; request++) {
        launch(g, LOAD, request % 2 ? 30 : 3);
        if (request % 13 == 0) refresh_in_background(g);
    }
    find(g, 0);
    for (size_t i = 0; i < g->steps.starts.count; i++)
        CHECK_EQ(g->p.calls.at[g->steps.starts.at[i]].thread, 1);
}

// The thread that sets up launches six times as much as any one worker.
static void test_a_pool_of_threads_is_not_background(program *g) {
    enum { WORKERS = 12, ROUNDS = 5 };
    for (int worker = 0; worker < WORKERS; worker++) sketch_thread(&g->p, 1);
    launch(g, VALIDATE, 6 * ROUNDS * 8);
    for (uint32_t request = 0; request < WORKERS * ROUNDS; request++) {
        g->thread = 3 + request % WORKERS;
        train(g, 1);
    }
    find(g, 0);
    CHECK(g->steps.starts.count >= ROUNDS);
}

static void test_nor_is_a_main_thread_that_hands_out_the_work(program *g) {
    g->p.threads.at[1].tid = g->p.processes.at[1].pid;
    for (int step = 0; step < 20; step++) {
        g->thread = 1;
        launch(g, LOAD, 1);
        g->thread = sketch_thread(&g->p, 1);
        launch(g, LAYER, 9);
    }
    find(g, 0);
    check_steps(g, 20);
}

static void test_only_the_window_counts(program *g) {
    for (int step = 0; step < 30; step++) train(g, 4);
    find(g, LAUNCH_NS * 17 * 20);
    check_steps(g, 10);
}

static void test_no_loop(program *g) {
    g->now_ns = SECOND_NS;
    launch(g, SET_UP, 200);
    find(g, 0);
    check_steps(g, 0);
    CHECK_EQ(g->steps.steady.start_ns, g->p.work.at[1].start_ns);
    CHECK_EQ(g->steps.steady.end_ns, g->now_ns);
}

static void test_a_short_loop_is_not_the_program(program *g) {
    for (int i = 0; i < 8; i++) launch(g, SET_UP, 1);
    launch(g, SET_UP + 1, 300);
    find(g, 0);
    check_steps(g, 0);
}

static void test_a_few_steps_of_many_layers(program *g) {
    for (int step = 0; step < 3; step++) train(g, 24);
    find(g, 0);
    check_steps(g, 3);
}

// The first `slow` of the steps each take a second more.
static void train_slowly(program *g, int steps, int slow) {
    for (int step = 0; step < steps; step++) {
        train(g, 4);
        g->now_ns += step < slow ? SECOND_NS : 0;
    }
    find(g, 0);
}

static void test_half_of_a_loop_is_not_start_up(program *g) {
    train_slowly(g, 20, 10);
    check_steps(g, 20);
}

static void test_two_compiles_in_six_steps_are_start_up(program *g) {
    train_slowly(g, 6, 2);
    check_steps(g, 4);
    CHECK_EQ(g->steps.warm_up_count, 2);
}

static void test_steps_that_grow_are_all_steps(program *g) {
    for (int step = 0; step < 20; step++) {
        train(g, 4);
        g->now_ns += MILLISECOND_NS * step * step;
    }
    find(g, 0);
    check_steps(g, 20);
}

static void test_slow_steps_that_come_back_are_steps(program *g) {
    for (int step = 0; step < 30; step++) {
        train(g, 4);
        g->now_ns += step % 4 ? 0 : SECOND_NS;
    }
    find(g, 0);
    check_steps(g, 30);
}

// Makes a line the first of a loop that holds the lines after it, up to `last`. Outer loops go
// first.
static void write_loop(program *g, uint32_t line, uint32_t last, const char *text) {
    g->p.frames.at[line].loop = LOOP_IN_TURN;
    g->p.frames.at[line].text = sketch_text(&g->p, "%s", text);
    for (uint32_t inside = line + 1; inside <= last; inside++)
        g->p.frames.at[inside].loop_line = line;
}

// Ten rounds of an outer loop, each with `own` launches and twelve rounds of an inner loop.
static void run_nested(program *g, const char *outer, const char *inner, uint32_t own) {
    write_loop(g, LOAD - 1, UPDATE, outer);
    write_loop(g, LAYER - 1, LAYER + 7, inner);
    for (int round = 0; round < 10; round++) {
        launch(g, LOAD, own);
        for (int i = 0; i < 12; i++) launch(g, LAYER, 8);
    }
    find(g, 0);
}

static void test_the_users_outer_loop_is_the_step(program *g) {
    run_nested(g, "for _ in range(n):", "for weight in weights:", 1);
    check_steps(g, 10);
}

static void test_unless_it_is_over_epochs(program *g) {
    run_nested(g, "for epoch in range(n):", "for x, y in data:", 4);
    CHECK_EQ(g->steps.starts.count, 120);
}

static void test_or_the_inner_one_is_over_batches(program *g) {
    run_nested(g, "while True:", "for batch in data:", 0);
    CHECK_EQ(g->steps.starts.count, 120);
}

static void test_a_loop_without_launches_is_counted_by_the_text_of_the_inner(program *g) {
    run_nested(g, "for _ in range(n):", "for _ in range(12):", 0);
    CHECK_EQ(g->steps.starts.count, 10);
    CHECK_EQ(g->steps.step_ns, 96 * LAUNCH_NS);
}

static void test_or_else_is_not_counted(program *g) {
    run_nested(g, "for _ in range(n):", "for layer in layers:", 0);
    check_steps(g, 0);
}

static void test_layers_of_different_sizes_show_where_a_step_ends(program *g) {
    write_loop(g, LOAD - 1, UPDATE, "for _ in range(n):");
    write_loop(g, LAYER - 1, LAYER, "for layer in layers:");
    uint32_t narrow = sketch_kernel(&g->p, "kernel", 1);
    for (int step = 0; step < 10; step++) {
        for (int layer = 0; layer < 7; layer++) launch(g, LAYER, 1);
        vec_last(&g->p.work).kernel = narrow;
    }
    find(g, 0);
    CHECK_EQ(g->steps.starts.count, 10);
}

// Each of six steps runs 35 operations from one line, which compiles anew for each step.
static void test_a_compiled_function_is_one_launch(program *g) {
    for (int step = 0; step < 6; step++) {
        range_row run = {g->now_ns, g->now_ns + 35 * LAUNCH_NS, .thread = 1};
        run.name = sketch_text(&g->p, "XlaModule:#hlo_module=jit_step,program_id=%d#", step);
        uint32_t range = SKETCH_ROW(&g->p.ranges, run);
        for (int i = 0; i < 35; i++) {
            launch(g, LOAD, 1);
            vec_last(&g->p.calls).range = range;
        }
    }
    find(g, 0);
    check_steps(g, 6);
    CHECK_EQ(g->steps.step_ns, 35 * LAUNCH_NS);
}

int main(void) {
    static void (*const tests[])(program *g) = {
        test_layers_are_not_steps,
        test_epochs_are_not_steps,
        test_logging_is_not_a_step,
        test_warm_up_is_left_out,
        test_backward_on_another_thread,
        test_work_on_a_timer_is_not_the_loop,
        test_even_if_no_request_is_like_the_last,
        test_a_pool_of_threads_is_not_background,
        test_nor_is_a_main_thread_that_hands_out_the_work,
        test_only_the_window_counts,
        test_no_loop,
        test_a_short_loop_is_not_the_program,
        test_a_few_steps_of_many_layers,
        test_half_of_a_loop_is_not_start_up,
        test_two_compiles_in_six_steps_are_start_up,
        test_steps_that_grow_are_all_steps,
        test_slow_steps_that_come_back_are_steps,
        test_the_users_outer_loop_is_the_step,
        test_unless_it_is_over_epochs,
        test_or_the_inner_one_is_over_batches,
        test_a_loop_without_launches_is_counted_by_the_text_of_the_inner,
        test_or_else_is_not_counted,
        test_layers_of_different_sizes_show_where_a_step_ends,
        test_a_compiled_function_is_one_launch,
    };
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        program g = {0};
        CHECK_OK(profile_init(&g.p));
        uint32_t process = sketch_process(&g.p);
        g.thread = sketch_thread(&g.p, process);
        sketch_thread(&g.p, process);
        sketch_stream(&g.p, sketch_h100(&g.p, process, 0), STREAM_LEGACY);
        sketch_kernel(&g.p, "kernel", H100_BLOCKS);
        for (uint32_t line = 1; line < LINES; line++) sketch_line(&g.p, 0, line);
        tests[i](&g);
        steps_free(&g.steps);
        profile_free(&g.p);
    }
    return 0;
}
