#pragma once

#include "bindings/casters.h"

namespace chainerx {

// Has the module's functions and methods explain arguments that they refuse. Call it once all are bound.
void ExplainWrongCalls(const py::module_& m);

}  // namespace chainerx
