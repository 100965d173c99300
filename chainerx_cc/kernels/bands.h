#pragma once

#include "base/allocator.h"
#include "base/function_ref.h"
#include "kernels/window.h"

namespace chainerx {

// Some consecutive rows of an image and of a grid, as a problem of their own that is small enough for the cache.
struct Band {
  int64_t index;
  int64_t first_pixel, first_point;
  PaddedImage frame;

  int64_t pixels() const { return frame.pixels.size(); }
  int64_t points() const { return frame.corners.size(); }
};

// Divides a problem with `units` independent images into bands, and the units into vectors, one unit to a lane.
class Bands {
 public:
  // The side that is written is divided exactly, and the side that is read overlaps from band to band.
  enum Divided { kGrid, kImage };

  // Each unit has `channels` planes in its image.
  Bands(const Window& window, int64_t units, int64_t channels, Divided divided);

  int64_t count() const { return count_; }

  // Calls body(band, begin, end) on the threads, to do the units from `begin` to `end`, which start at a whole vector.
  // `work` is the cost of one unit at one point.
  void ForEach(int64_t work, FunctionRef<void(const Band& band, int64_t begin, int64_t end)> body) const;

 private:
  Band MakeBand(int64_t index) const;

  const Window& window_;
  int64_t units_, channels_;
  Divided divided_;
  int64_t count_ = 1;
};

}  // namespace chainerx
