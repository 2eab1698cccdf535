// These functions make a scene's points from its files. Each throws an Error for a file that the framework
// must judge: one whose size fits no whole number of points, or one with a NaN that no filter would drop.
#pragma once

#include <span>

#include "os/buffer.h"
#include "points/scene.h"

namespace onecopy::points {

// Returns the bytes that write_cloud() needs.
size_t cloud_room(const Recipe& recipe, const Scene& scene, std::span<const Buffer> files);

// Writes the points as rows of recipe.columns() numbers, and returns how many there are.
size_t write_cloud(const Recipe& recipe, Scene& scene, std::span<const Buffer> files, float* out);

}  // namespace onecopy::points
