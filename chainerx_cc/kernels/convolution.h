#pragma once

#include "kernels/window.h"

namespace chainerx {

// x is (N, C, *image), w is (O, C / groups, *ksize) and y is (N, O, *grid). All are float32 and none is empty.
// attrs: the window's, and the number of groups.
extern const Kernel kConv;            // in: x, w, and a bias or null. out: y.
extern const Kernel kConvTranspose;   // in: y, w, and a bias or null. out: x.
extern const Kernel kConvFilterGrad;  // in: x, y. out: w.

// Whether these may use Winograd's method, which is faster but rounds more. CHAINERX_WINOGRAD=0 starts with it off.
bool WinogradEnabled();
void SetWinogradEnabled(bool enabled);

}  // namespace chainerx
