#include "common/symbols/frame_depth.h"

#include "common/base/cleanup.h"
#include "common/base/map.h"
#include "common/symbols/frame_shape.h"
#include "common/symbols/module_private.h"

enum {
    MAX_STEPS = 100000,
    CALL_MAX_BYTES = 8
};

struct place {
    uint64_t address;
    struct frame_shape shape;
};

struct survey {
    const struct module *module;
    uint64_t start;
    ARRAY(struct place) places;
    struct map index;
    ARRAY(uint32_t) pending;
    bool failed;
};

static void survey_deinit(struct survey *survey)
{
    ARRAY_FREE(&survey->places);
    ARRAY_FREE(&survey->pending);
    map_deinit(&survey->index);
}

/* A path that contradicts an earlier one has run on past a call that never returns. */
static void reach(struct survey *survey, uint64_t address, struct frame_shape shape)
{
    if (unwind_data_function_start(&survey->module->unwind, address) != survey->start)
        return;
    uint32_t index = map_get(&survey->index, address);
    if (index == MAP_ABSENT) {
        index = survey->places.count;
        survey->failed |= ARRAY_PUSH(&survey->places, (struct place){address, shape}) < 0 ||
                          map_put(&survey->index, address, index) < 0;
    } else {
        struct frame_shape *known = &survey->places.items[index].shape;
        if (!frame_shape_merge(&shape, *known) || frame_shape_equals(shape, *known))
            return;
        *known = shape;
    }
    survey->failed |= ARRAY_PUSH(&survey->pending, index) < 0;
}

static void follow(struct survey *survey, struct place place, const struct instruction *step)
{
    if (!frame_shape_apply(&place.shape, step))
        return;
    if (step->control == CONTROL_BRANCH || (step->control == CONTROL_JUMP && step->target))
        reach(survey, step->target, place.shape);
    if (step->control == CONTROL_NEXT || step->control == CONTROL_BRANCH ||
        step->control == CONTROL_CALL)
        reach(survey, place.address + step->bytes, place.shape);
}

/* The rarely run part of a function has an unwind entry of its own, which begins in mid-frame. */
static bool is_entry(const struct module *module, uint64_t address)
{
    struct unwind_row row = unwind_table_find(module_rows(module), address);
    struct unwind_row entry = frame_shape_row(FRAME_SHAPE_AT_ENTRY);
    return row.kind == entry.kind && row.cfa_offset == entry.cfa_offset;
}

static struct frame_depth depth_of(struct frame_shape shape, enum frame_depth_certainty certainty)
{
    return shape.fp && shape.sp >= shape.fp ? (struct frame_depth){certainty, shape.sp - shape.fp}
                                            : (struct frame_depth){DEPTH_UNKNOWN};
}

struct frame_depth frame_depth_at(const struct module *module, uint64_t address)
{
    AUTO(survey_deinit)
    struct survey survey = {module, unwind_data_function_start(&module->unwind, address)};
    struct code_reader code = {&module->file};
    struct frame_depth found = {0}, usual = {0};
    bool reached = false, varies = false;
    if (survey.start && is_entry(module, survey.start))
        reach(&survey, survey.start, FRAME_SHAPE_AT_ENTRY);
    for (int steps = 0; survey.pending.count; steps++) {
        if (survey.failed || steps == MAX_STEPS)
            return (struct frame_depth){DEPTH_UNKNOWN};
        struct place place = survey.places.items[survey.pending.items[--survey.pending.count]];
        struct instruction step;
        if (!instruction_decode(&code, place.address, &step))
            continue;
        if (address - place.address < step.bytes) {
            reached = true;
            found = depth_of(place.shape, DEPTH_CERTAIN);
        }
        varies |= !place.shape.sp;
        struct frame_depth depth = depth_of(place.shape, DEPTH_LIKELY);
        if ((step.control == CONTROL_CALL || step.control == CONTROL_JUMP) && depth.certainty &&
            (!usual.certainty || depth.bytes < usual.bytes))
            usual = depth;
        follow(&survey, place, &step);
    }
    return reached || varies ? found : usual;
}

bool frame_depth_follows_call(const struct module *module, uint64_t return_address, uint64_t callee)
{
    struct code_reader code = {&module->file};
    uint64_t start = callee ? unwind_data_function_start(&module->unwind, callee) : 0;
    struct instruction call;
    for (unsigned bytes = CALL_MAX_BYTES; bytes && (start || !callee); bytes--)
        if (instruction_decode(&code, return_address - bytes, &call) && call.bytes == bytes &&
            call.control == CONTROL_CALL && (!callee || call.target == start))
            return true;
    return false;
}
