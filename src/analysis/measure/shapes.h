// Reads the inputs of an operator, which the profile has as text, and counts the work in them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MOST_NUMBERS = 8 }; // of a tensor's sizes, or in a list

// What an operator must do at the least. Either is 0 where it is not known.
typedef struct {
    double operations, size_bytes;
    double written_bytes; // the part of those that an elementwise pass or a copy writes
    char type[8];         // of its first operand
} operator_work;

// `formula` is the name of a row of the kind `formula`. Gives zeroes for inputs that do not fit it.
operator_work shapes_count_work(const char *formula, const char *inputs);

bool shapes_have_formula(const char *formula);

// Copies only the tensors, other than scalars, as far as they fit.
void shapes_keep_tensors(char *out, size_t size, const char *inputs);

typedef struct {
    int64_t sizes[MOST_NUMBERS], elements, size_bytes;
    size_t count;
    char type[8];
} tensor_shape;

// Of the first input. It is all zeroes unless that is a tensor.
tensor_shape shapes_read_tensor(const char *inputs);

// The same for equal sizes, whatever the type.
uint64_t shapes_key(const tensor_shape *shape);

// The inputs after the first.
static inline const char *shapes_next_input(const char *inputs) {
    inputs += strcspn(inputs, " ");
    return inputs + (*inputs == ' ');
}
