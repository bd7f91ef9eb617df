// A multiplication and an addition count as two operations, as they do in a GPU's peak rate.
#include "analysis/measure/shapes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"

enum { MOST_INPUTS = 12 };

// A tensor with its sizes, a list of numbers, or one number.
typedef struct {
    char type[8]; // "" for all but a tensor
    double numbers[MOST_NUMBERS];
    size_t count;
    bool is_broadcast, may_be_broadcast;
} input;

static const char *read_input(const char *text, input *in) {
    size_t size = strcspn(text, " "), type_size = strcspn(text, "[ ");
    const char *at = text + (*text == '(');
    if (text[type_size] == '[') {
        snprintf(in->type, sizeof in->type, "%.*s", (int)type_size, text);
        at = text + type_size + 1;
    }
    for (char *end; in->count < MOST_NUMBERS && at < text + size; at = end + (*end == ',')) {
        in->numbers[in->count] = (double)strtoll(at, &end, 10);
        if (end == at) break;
        in->count++;
    }
    in->is_broadcast = size && text[size - 1] == 'b';
    in->may_be_broadcast = size && text[size - 1] == '?';
    return text + size + (text[size] == ' ');
}

static double elements_of(const input *in) {
    double elements = *in->type ? 1 : 0;
    for (size_t i = 0; i < in->count; i++) elements *= in->numbers[i];
    return elements;
}

// The types are named by their bits, as in "bf16" and "f8e4", but for "bool".
static double element_bytes(const input *in) {
    return fmax((double)strtol(in->type + strcspn(in->type, "123456789"), NULL, 10) / 8, 1);
}

static double bytes_of(const input *in) {
    return in->is_broadcast ? 0 : elements_of(in) * element_bytes(in);
}

tensor_shape shapes_read_tensor(const char *inputs) {
    input in = {0};
    read_input(inputs, &in);
    tensor_shape shape = {0};
    if (!*in.type || fabs(elements_of(&in)) > 0x1p50) return shape;
    memcpy(shape.type, in.type, sizeof shape.type);
    for (; shape.count < in.count; shape.count++)
        shape.sizes[shape.count] = (int64_t)fmax(fmin(in.numbers[shape.count], INT32_MAX), 0);
    shape.elements = (int64_t)elements_of(&in);
    shape.size_bytes = (int64_t)fmin(bytes_of(&in), 0x1p56);
    return shape;
}

uint64_t shapes_key(const tensor_shape *shape) {
    return hash_bytes(shape->sizes, sizeof shape->sizes);
}

// The size that many from the last, or 0.
static double size_back(const input *in, size_t back) {
    return *in->type && back < in->count ? in->numbers[in->count - 1 - back] : 0;
}

// A list may give one number for all dimensions.
static double number_at(const input *in, size_t i) {
    return in->numbers[i < in->count ? i : 0];
}

// An older trace lacks the values of what is not a tensor.
static bool has_values(const input *in) {
    return in->count && !*in->type;
}

static operator_work product(const input *in) {
    double depth = size_back(in, 0), columns = size_back(in + 1, 0);
    if (depth <= 0 || depth != size_back(in + 1, 1)) return (operator_work){0};
    return (operator_work){.operations = 2 * elements_of(in) * columns,
                           .size_bytes = bytes_of(in) + bytes_of(in + 1) +
                                         elements_of(in) / depth * columns * element_bytes(in)};
}

static double filter_operations(const input *weight, double results) {
    return weight->count > 2 && weight->numbers[0] > 0
               ? 2 * results * elements_of(weight) / weight->numbers[0]
               : 0;
}

// The image, the weight, the bias, then the stride, padding and dilation, and whether it is
// transposed.
static operator_work convolution(const input *in) {
    if (in[0].count != in[1].count || in[0].count < 3 || !has_values(in + 3) ||
        !has_values(in + 4) || !has_values(in + 5) || !has_values(in + 6))
        return (operator_work){0};
    if (in[6].numbers[0])
        return (operator_work){.operations = filter_operations(in + 1, elements_of(in))};
    double results = in[0].numbers[0] * in[1].numbers[0];
    for (size_t i = 2; i < in->count; i++) {
        double reach = number_at(in + 5, i - 2) * (in[1].numbers[i] - 1) + 1;
        double padded = in[0].numbers[i] + 2 * number_at(in + 4, i - 2);
        results *= floor((padded - reach) / fmax(number_at(in + 3, i - 2), 1)) + 1;
    }
    return (operator_work){
        .operations = filter_operations(in + 1, results),
        .size_bytes = bytes_of(in) + bytes_of(in + 1) + results * element_bytes(in)};
}

// The gradient, the image and the weight. The eighth says whether it is transposed, and the
// eleventh which gradients are wanted.
static operator_work convolution_backward(const input *in) {
    double wanted = in[10].numbers[0] + in[10].numbers[1];
    const input *results = in[7].numbers[0] ? in + 1 : in;
    return (operator_work){
        .operations = wanted * filter_operations(in + 2, elements_of(results)),
        .size_bytes = wanted * (bytes_of(in) + bytes_of(in + 1) + bytes_of(in + 2))};
}

// The queries, keys and values. The sixth says whether half of the scores are masked out.
static operator_work attention(const input *in) {
    if (!has_values(in + 5)) return (operator_work){0};
    double scores = elements_of(in) / fmax(size_back(in, 0), 1) * size_back(in + 1, 1);
    return (operator_work){.operations = (in[5].numbers[0] ? 1 : 2) * scores *
                                         (size_back(in, 0) + size_back(in + 2, 0)),
                           .size_bytes = 2 * bytes_of(in) + bytes_of(in + 1) + bytes_of(in + 2)};
}

// It takes the forward operator's inputs, and has five products where that has two.
static operator_work attention_backward(const input *in) {
    operator_work forward = attention(in);
    return (operator_work){.operations = 2.5 * forward.operations,
                           .size_bytes = 2 * forward.size_bytes};
}

static operator_work reduction(const input *in) {
    return (operator_work){.size_bytes = bytes_of(in)};
}

// Each value is read and written. The statistics may take another reading, which is not counted.
static operator_work normalisation(const input *in) {
    return (operator_work){.size_bytes = 2 * bytes_of(in)};
}

// It reads the gradient and the input, and writes the input's gradient.
static operator_work normalisation_backward(const input *in) {
    return (operator_work){.size_bytes = 3 * bytes_of(in)};
}

static operator_work copy(const input *in) {
    return (operator_work){.size_bytes = bytes_of(in) + bytes_of(in + 1),
                           .written_bytes = bytes_of(in)};
}

// It reads each input, and writes a result to which all of them broadcast, in the widest type.
static operator_work pass(const input *in) {
    double read_bytes = 0, written_bytes = 0;
    for (size_t i = 0; i < MOST_INPUTS - 1; i++) {
        read_bytes += bytes_of(in + i);
        if (*in[i].type && in[i].count) written_bytes = fmax(written_bytes, element_bytes(in + i));
    }
    for (size_t back = 0; back < MOST_NUMBERS; back++) {
        double size = 1;
        for (size_t i = 0; i < MOST_INPUTS - 1; i++) size = fmax(size, size_back(in + i, back));
        written_bytes *= size;
    }
    return (operator_work){.size_bytes = read_bytes + written_bytes,
                           .written_bytes = written_bytes};
}

typedef struct {
    const char *name;
    operator_work (*count)(const input *in);
    size_t first; // operand
} work_formula;

static const work_formula *formula_named(const char *name) {
    static const work_formula formulas[] = {
        {"product", product, 0},
        {"added_product", product, 1},
        {"convolution", convolution, 0},
        {"convolution_backward", convolution_backward, 0},
        {"attention", attention, 0},
        {"attention_backward", attention_backward, 0},
        {"reduction", reduction, 0},
        {"normalisation", normalisation, 0},
        {"normalisation_backward", normalisation_backward, 0},
        {"copy", copy, 0},
        {"pass", pass, 0},
    };
    for (size_t i = 0; i < COUNT_OF(formulas); i++)
        if (!strcmp(formulas[i].name, name)) return &formulas[i];
    return NULL;
}

bool shapes_have_formula(const char *formula) {
    return formula_named(formula) != NULL;
}

operator_work shapes_count_work(const char *formula, const char *inputs) {
    const work_formula *used = formula_named(formula);
    if (!used) return (operator_work){0};
    input in[MOST_INPUTS] = {0};
    for (size_t i = 0; i < MOST_INPUTS && *inputs; i++) inputs = read_input(inputs, &in[i]);
    operator_work work = used->count(in + used->first);
    if (!(work.operations >= 0 && work.size_bytes >= 0)) return (operator_work){0};
    for (size_t i = 0; i < MOST_INPUTS; i++)
        if (in[i].may_be_broadcast) work.size_bytes = 0;
    memcpy(work.type, in[used->first].type, sizeof work.type);
    return work;
}

void shapes_keep_tensors(char *out, size_t size, const char *inputs) {
    size_t used = 0;
    *out = '\0';
    for (const char *next; *inputs; inputs = next) {
        input in = {0};
        next = read_input(inputs, &in);
        size_t length = strcspn(inputs, " ?");
        if (*in.type && in.count && used + length + 2 <= size)
            used += (size_t)snprintf(out + used, size - used, "%s%.*s", used ? " " : "",
                                     (int)length, inputs);
    }
}
