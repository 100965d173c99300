#pragma once

#include "bindings/casters.h"
#include "ops/op.h"

// What the rest of the extension knows of chainer.transforms.

namespace chainerx {

// The dictionary of the Variables that the running transform has lifted into the core; null outside transforms.
py::handle Lifted();

// An operation's argument, as tracers show it.
py::object ToPython(const Argument& argument);

// The tracer of chainerx.trace, if one is listening, also from outside a vmap.
Observer* ProgramTracer();

// Refuses a gradient rule that no operation shows, if it concerns an example of a vmap.
void NoteDefinition(py::handle name, List<Array> inputs, List<Array> outputs);

// If a vmap has refused something, the object of _batching.py that can run it as one operation instead. Otherwise null.
py::handle RefusingBatcher(const py::error_already_set& error);

void BindTransforms(py::module_& m);

}  // namespace chainerx
